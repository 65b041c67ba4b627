import { get, url } from "../api.js";
import { h } from "../dom.js";
import { bytes, mebibytes, number } from "../format.js";
import { gauge, heading, listing, loader, section } from "../widgets.js";

const DAYS = 31;

/** @param {any} answer */
function showQuotas({ limits, used }) {
  return [
    h(
      "div",
      { class: "cards" },
      gauge("Sandboxes", used.sandboxes, limits.sandboxes),
      gauge("vCPUs", used.vcpu, limits.vcpu),
      gauge("Memory", used.memory_mib, limits.memory_mib, mebibytes),
      gauge("Storage", used.storage_mib, limits.storage_mib, mebibytes),
    ),
    limits.requests_per_second &&
      h("small", {}, `The organization may make ${limits.requests_per_second} requests a second.`),
  ];
}

export function usagePage() {
  const from = new Date(Date.now() - DAYS * 86_400_000).toISOString().slice(0, 10);
  const days = listing(
    url`/v1/usage?from=${from}`,
    {
      "Day, UTC": (each) => each.start.slice(0, 10),
      "vCPU hours": (each) => number(each.vcpu_seconds / 3600),
      "Memory, GiB hours": (each) => number(each.memory_mib_seconds / 1024 / 3600),
      "Storage, GiB hours": (each) => number(each.storage_mib_seconds / 1024 / 3600),
      Egress: (each) => bytes(each.egress_bytes),
    },
    "Nothing was used.",
  );
  return [
    heading("Usage"),
    loader(() => get("/v1/limits"), showQuotas).element,
    section(`The last ${DAYS} days`, days.element),
  ];
}
