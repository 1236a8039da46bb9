// Hash routing, for URLs such as #/models/churn:3/trees?member=forest.

import { appendQuery, buildPath } from "./api.js";
import { useEffect, useState } from "./preact.js";

export const buildLink = (segments, query) =>
  appendQuery(`#/${segments.map((segment) => buildPath`${segment}`).join("/")}`, query);

export function navigateTo(segments, query) {
  location.hash = buildLink(segments, query);
}

function parseCurrentRoute() {
  const [path, query] = location.hash.slice(1).split("?");
  // Unlike decodeURIComponent, URLSearchParams does not throw on a malformed escape sequence.
  const decodeSegment = (segment) => new URLSearchParams(`segment=${segment}`).get("segment");
  return { segments: path.split("/").filter(Boolean).map(decodeSegment), query: new URLSearchParams(query) };
}

export function useRoute() {
  const [route, setRoute] = useState(parseCurrentRoute);
  useEffect(() => {
    addEventListener("hashchange", () => setRoute(parseCurrentRoute()));
    setRoute(parseCurrentRoute());
  }, []);
  return route;
}
