// CPU, memory and network since the page was opened. Watching neither wakes a sandbox nor keeps it awake.
import { ApiError, events, sleep } from "../api.js";
import { fill, h, svg } from "../dom.js";
import { bytes, number } from "../format.js";
import { empty, problem } from "../widgets.js";
import { pathOf } from "./actions.js";

const POINTS = 60;
const HEIGHT = 100;
const LEAST_NETWORK_SCALE = 1024;

/**
 * @param {string} title
 * @param {string} now
 * @param {string} scale What the top stands for.
 * @param {number[][]} lines Fractions of the top, the newest last.
 */
function plot(title, now, scale, lines) {
  const shapes = lines.map((line, index) => {
    const left = POINTS - line.length;
    const points = line.map((value, x) => `${left + x},${HEIGHT * (1 - Math.min(value, 1))}`).join(" ");
    return svg(
      "g",
      { class: `line-${index}` },
      svg("polygon", { points: `${left},${HEIGHT} ${points} ${POINTS - 1},${HEIGHT}` }),
      svg("polyline", { points }),
    );
  });

  return h(
    "div",
    { class: "card plot" },
    h("h3", {}, title),
    h("p", {}, h("strong", {}, now)),
    svg(
      "svg",
      { viewBox: `0 0 ${POINTS - 1} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title },
      shapes,
    ),
    h("small", {}, `Up to ${scale}, over a minute`),
  );
}

/** @param {any[]} samples At least two. */
function draw(samples) {
  const last = samples.at(-1);
  /** @param {string} counter */
  const rates = (counter) =>
    samples
      .slice(1)
      .map((each, i) => Math.max(each[counter] - samples[i][counter], 0) / Math.max(each.at - samples[i].at, 0.5));

  const [quota, period] = last.cpu_max.split(" ").map(Number);
  const cpu = rates("cpu_usage_usec").map((rate) => Math.min(rate / 1e6 / (quota / period), 1));
  const memory = samples.slice(1).map((each) => each.memory_current / (last.memory_max || 1));
  const network = [rates("network_rx_bytes"), rates("network_tx_bytes")];
  const top = Math.max(LEAST_NETWORK_SCALE, ...network.flat());
  const [received, sent] = network.map((line) => `${bytes(Math.round(line.at(-1) ?? 0))}/s`);

  return h(
    "div",
    { class: "cards" },
    plot("CPU", `${Math.round(100 * (cpu.at(-1) ?? 0))} %`, `${number(quota / period)} vCPU`, [cpu]),
    plot("Memory", bytes(last.memory_current), bytes(last.memory_max), [memory]),
    plot(
      "Network",
      `${received} in, ${sent} out`,
      `${bytes(top)}/s`,
      network.map((line) => line.map((rate) => rate / top)),
    ),
  );
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function plots(id, signal) {
  const element = h("div", {}, empty("Measuring…"));

  async function follow() {
    while (!signal.aborted) {
      /** @type {any[]} */
      let samples = [];
      try {
        for await (const { data } of events(`${pathOf(id)}/metrics-stream`, signal)) {
          samples = [...samples.slice(-POINTS), { ...data, at: performance.now() / 1000 }];
          if (samples.length > 1) fill(element, draw(samples));
        }
      } catch (error) {
        const isAtRest = !(error instanceof ApiError) || error.status === 409;
        fill(element, isAtRest ? empty("CPU, memory and network are plotted while it runs.") : problem(error));
      }
      await sleep(3000);
    }
  }

  follow();
  return element;
}
