// Pagination, which bounds the size of the DOM regardless of the size of the data.

import { formatCount } from "../lib/format.js";
import { useApiData } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";

function PagerButtons({ itemLabel, onPrevious, onNext, children }) {
  if (!onPrevious && !onNext) return null;
  // Uses aria-disabled, because a disabled button loses keyboard focus.
  const renderButton = (label, icon, onClick) =>
    html`<button type="button" aria-label="${label} ${itemLabel}" aria-disabled=${!onClick} onClick=${onClick || null}>
      ${icon}
    </button>`;
  return html`
    <div class="pager">
      <span class="muted">${children}</span
      >${renderButton("Previous", "‹", onPrevious)}${renderButton("Next", "›", onNext)}
    </div>
  `;
}

export function Pager({ itemLabel, offset, pageSize, total, onOffsetChange }) {
  const endOffset = Math.min(offset + pageSize, total);
  return html`
    <${PagerButtons}
      itemLabel=${itemLabel}
      onPrevious=${offset > 0 && (() => onOffsetChange(offset - pageSize))}
      onNext=${endOffset < total && (() => onOffsetChange(endOffset))}
    >
      ${formatCount(offset + 1)}–${formatCount(endOffset)} of ${formatCount(total)} ${itemLabel}
    <//>
  `;
}

/** Client-side search and pagination of `items`. Returns the current `pageItems` and the `controls` to render. */
export function useTruncatedList(items, { pageSize, itemLabel = "columns", getName = (item) => item.name }) {
  const [{ searchText, requestedOffset }, setState] = useState({ searchText: "", requestedOffset: 0 });
  const matches = items.filter((item) => getName(item).toLowerCase().includes(searchText.toLowerCase()));
  const offset = requestedOffset < matches.length ? requestedOffset : 0;
  const handleSearch = (event) => setState({ searchText: event.target.value, requestedOffset: 0 });
  const controls =
    items.length > pageSize &&
    html`
      <div class="row space-between">
        <input
          type="search"
          aria-label="Find ${itemLabel}"
          placeholder="Find ${itemLabel}"
          value=${searchText}
          onInput=${handleSearch}
        />
        ${!matches.length && html`<span class="muted">None has that in its name.</span>`}
        <${Pager}
          itemLabel=${itemLabel}
          offset=${offset}
          pageSize=${pageSize}
          total=${matches.length}
          onOffsetChange=${(requestedOffset) => setState({ searchText, requestedOffset })}
        />
      </div>
    `;
  return { pageItems: matches.slice(offset, offset + pageSize), controls };
}

/** Cursor pagination of the API list at `url`. Returns a `useAsyncData` state with `pager` and `offset` added. */
export function usePaginatedList(url, query, { itemLabel, pageSize = 25, ...options }) {
  const [cursors, setCursors] = useState([]);
  const state = useApiData(
    url,
    { ...query, limit: pageSize, cursor: cursors.at(-1) },
    { keepPreviousData: true, ...options },
  );
  const nextCursor = state.data?.next;
  const onPrevious = cursors.length > 0 && (() => setCursors(cursors.slice(0, -1)));
  const onNext = nextCursor && (() => nextCursor === cursors.at(-1) || setCursors([...cursors, nextCursor]));
  const pager = html`<${PagerButtons} itemLabel=${itemLabel} onPrevious=${onPrevious} onNext=${onNext}
    >Page ${cursors.length + 1}<//
  >`;
  return { ...state, pager, offset: cursors.length * pageSize };
}
