// Keeps a page up to date for as long as it is shown.
import { events, sleep } from "./api.js";

const POLL_MILLISECONDS = 3000;
const SETTLE_MILLISECONDS = 250;

/** Resolves at once in a tab that is visible. */
function visible() {
  return new Promise((resolve) =>
    document.hidden ? document.addEventListener("visibilitychange", resolve, { once: true }) : resolve(null),
  );
}

/**
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} refresh
 */
export async function poll(signal, refresh, milliseconds = POLL_MILLISECONDS) {
  for (;;) {
    await sleep(milliseconds);
    await visible();
    if (signal.aborted) return;
    await refresh();
  }
}

/**
 * Refreshes after the organization's events. A key that may not read those polls instead.
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} refresh
 */
export async function onEvents(signal, refresh) {
  let isStale = false;
  let isBusy = false;

  // A burst of events costs a refresh or two.
  async function catchUp() {
    isStale = true;
    if (isBusy) return;
    isBusy = true;
    while (isStale && !signal.aborted) {
      isStale = false;
      await refresh();
      await sleep(SETTLE_MILLISECONDS);
    }
    isBusy = false;
  }

  while (!signal.aborted) {
    try {
      for await (const _ of events("/v1/events", signal)) catchUp();
    } catch {
      catchUp();
    }
    await sleep(POLL_MILLISECONDS);
  }
}
