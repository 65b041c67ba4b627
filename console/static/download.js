import { h } from "./dom.js";

/**
 * Saves it as plain bytes: with a type of its own, a guest's file could be opened as a page of this origin.
 * @param {string} name
 * @param {BlobPart} content
 */
export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
