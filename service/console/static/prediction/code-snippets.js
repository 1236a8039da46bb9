// The prediction request as curl and Python code.

import { apiKeyStore } from "../lib/api-key.js";
import { buildPath } from "../lib/api.js";
import { parseExactJson } from "../lib/json.js";
import { html, useRef, useState } from "../lib/preact.js";
import { Card } from "../widgets/layout.js";
import { SegmentedControl } from "../widgets/select.js";

const quoteForShell = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

// Snippets read the API key from $TREEVOTE_KEY, because copied code is often shared or committed.
function buildCurlSnippet(url, row, needsKey) {
  const body = `{"rows": [${JSON.stringify(row, null, 2)}]}`;
  const header = needsKey ? `  -H "Authorization: Bearer $TREEVOTE_KEY" \\\n` : "";
  return `curl ${quoteForShell(url)} \\\n${header}  -H 'Content-Type: application/json' -d ${quoteForShell(body)}`;
}

function buildPythonSnippet(url, row, needsKey) {
  const toPythonLiteral = (value) =>
    ({ null: "None", true: "True", false: "False" })[JSON.stringify(value)] ?? JSON.stringify(value);
  const rowLines = Object.entries(parseExactJson(JSON.stringify(row))).map(
    ([name, value]) => `    ${JSON.stringify(name)}: ${toPythonLiteral(value)},`,
  );
  const header = needsKey ? `, "Authorization": "Bearer " + os.environ["TREEVOTE_KEY"]` : "";
  return [
    "import json",
    ...(needsKey ? ["import os"] : []),
    "from urllib.request import Request, urlopen",
    "",
    `url = ${JSON.stringify(url)}`,
    "row = {",
    ...rowLines,
    "}",
    `headers = {"Content-Type": "application/json"${header}}`,
    `reply = json.load(urlopen(Request(url, json.dumps({"rows": [row]}).encode(), headers)))`,
    `print(reply["predictions"][0]["prediction"])`,
  ].join("\n");
}

const SNIPPET_BUILDERS = new Map([
  ["curl", buildCurlSnippet],
  ["Python", buildPythonSnippet],
]);

export function CodeSnippets({ model, row }) {
  const [language, setLanguage] = useState("curl");
  const [copiedCode, setCopiedCode] = useState();
  const codeRef = useRef();
  const url = `${location.origin}${buildPath`/v1/models/${model.model}/predict`}?votes=true&contributions=true`;
  const code = SNIPPET_BUILDERS.get(language)(url, row, Boolean(apiKeyStore.get()));
  const copyCode = async () => {
    // The Clipboard API is unavailable over HTTP except on localhost. Selecting the code allows a manual copy.
    getSelection().selectAllChildren(codeRef.current);
    await navigator.clipboard?.writeText(code).then(
      () => setCopiedCode(code),
      () => {},
    );
  };
  const actions = html`
    <${SegmentedControl}
      label="Language"
      options=${[...SNIPPET_BUILDERS.keys()].map((name) => [name, name])}
      value=${language}
      onChange=${setLanguage}
    />
    <button onClick=${copyCode} aria-live="polite">${copiedCode === code ? "Copied" : "Copy"}</button>
  `;
  return html`<${Card} title="The same call" actions=${actions}><pre ref=${codeRef} tabindex="0">${code}</pre><//>`;
}
