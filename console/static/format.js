// Numbers and times for people.
import { h } from "./dom.js";

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 4);
  return `${number(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} count */
export function mebibytes(count) {
  return bytes(count * 1024 * 1024);
}

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en", { maximumFractionDigits: value < 1 ? 3 : 1 });
}

/**
 * @param {string | null | undefined} stamp
 * @param {string} otherwise
 */
export function time(stamp, otherwise = "–") {
  if (!stamp) return otherwise;
  // Swedish dates are in ISO order.
  return h("time", { datetime: stamp, title: stamp }, new Date(stamp).toLocaleString("sv"));
}

/** @param {{vcpu: number, memory_mib: number}} resources */
export function shape(resources) {
  return h("span", { class: "unbroken" }, `${resources.vcpu} vCPU, ${mebibytes(resources.memory_mib)}`);
}

/** @param {string} seconds As the API gives them, such as "7200s". */
export function duration(seconds) {
  const count = Number.parseFloat(seconds);
  if (count % 3600 === 0) return `${count / 3600} h`;
  return count % 60 === 0 ? `${count / 60} min` : `${number(count)} s`;
}

/** @param {string} text */
export function words(text) {
  return text.split(/[\s,]+/).filter(Boolean);
}
