// Keeps the page of searches current while any of them is under way.
const PAUSE_MS = 2000;
const shown = document.querySelector("#searches");
let last = shown.innerHTML;

async function refresh() {
  try {
    if (!document.hidden) {
      const text = await (await fetch(location.origin + location.pathname)).text();
      const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("#searches");
      if (fresh && fresh.innerHTML !== last) {
        last = fresh.innerHTML;
        shown.dataset.active = fresh.dataset.active;
        shown.replaceChildren(...fresh.childNodes);
      }
    }
  } catch {
    // The backend may be restarting, and its searches go on afterwards.
  }
  schedule();
}

function schedule() {
  if (shown.dataset.active !== "0") setTimeout(refresh, PAUSE_MS);
}

schedule();
