// Requests to `minictl ui`.

export class Failure extends Error {
  /** @param {string} message @param {boolean} passing says that what was last seen may still be true */
  constructor(message, passing) {
    super(message);
    this.passing = passing;
  }
}

/** @param {string} path @param {Record<string, string | number>} parameters @returns {Promise<unknown>} the answer, or a Failure */
export async function call(path, parameters, method = "GET") {
  const query = new URLSearchParams(Object.entries(parameters).map(([name, value]) => [name, String(value)]));
  try {
    const response = await fetch(`${path}?${query}`, {method});
    return response.ok ? await response.json() : new Failure((await response.text()).trim(), response.status !== 422);
  } catch {
    return new Failure("`minictl ui` has stopped. Start it again, and open the new address that it prints.", true);
  }
}

/**
 * Runs load again and again, one run at a time and the more rarely the longer it takes. Returns what runs it at once.
 * @param {() => Promise<void>} load
 */
export function poll(load) {
  let wanted = false, wake = () => {};
  (async () => {
    for (;;) {
      const start = performance.now();
      wanted = false;
      if (!document.hidden) await load().catch(reportError);
      if (!wanted) await new Promise(resolve => setTimeout(wake = () => resolve(null), Math.max(700, 2 * (performance.now() - start))));
    }
  })();
  return () => {
    wanted = true;
    wake();
  };
}
