// Preact and htm. Values interpolated into an `html` template are set as text, never parsed as markup.

import htm from "../vendor/htm/htm.js";
import { h } from "../vendor/preact/preact.js";

export { render } from "../vendor/preact/preact.js";
export * from "../vendor/preact/hooks.js";

// htm drops whitespace that contains a line break, so text and an adjacent value must be on the same line.
// Prettier can insert such a line break when it wraps a long template line.
export const html = htm.bind(h);
