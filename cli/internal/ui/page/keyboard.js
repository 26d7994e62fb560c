// A list is one stop for the Tab key, however long it is. The arrow keys move within it.

/** @param {Element} list */
const linksOf = list => [...list.querySelectorAll("a")];

/** @param {Element} within */
export function chooseStops(within) {
  for (const list of within.querySelectorAll("[data-list]")) {
    const links = linksOf(list);
    const stop = links.find(link => link === document.activeElement) ?? links.find(link => link.ariaCurrent === "true") ?? links[0];
    for (const link of links) if (link.tabIndex !== (link === stop ? 0 : -1)) link.tabIndex = link === stop ? 0 : -1;
  }
}

addEventListener("keydown", event => {
  const link = event.target, list = link instanceof HTMLAnchorElement && link.closest("[data-list]");
  if (!list || event.altKey || event.metaKey) return;
  const links = linksOf(list), at = links.indexOf(link);
  const next = links[{ArrowUp: at - 1, ArrowLeft: at - 1, ArrowDown: at + 1, ArrowRight: at + 1, Home: 0, End: links.length - 1}[event.key] ?? -1];
  if (!next) return;
  event.preventDefault();
  link.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
});
