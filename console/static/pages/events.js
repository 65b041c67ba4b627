import { call, url } from "../api.js";
import { ask, confirmed, field, showOnce } from "../dialogs.js";
import { h } from "../dom.js";
import { time, words } from "../format.js";
import { onEvents, poll } from "../live.js";
import { badge, button, code, heading, listing, section } from "../widgets.js";

/** @param {AbortSignal} signal */
function webhooks(signal) {
  function create() {
    const fields = [
      field("URL", "url", { type: "url", required: true }),
      field("Event types", "types", { placeholder: "sandbox.failed build.*", hint: "Empty for all." }),
    ];
    ask("New webhook", fields, "Create", async (values) => {
      const types = words(values.types);
      const created = await call("POST", "/v1/webhooks", {
        url: values.url,
        event_types: types.length > 0 ? types : undefined,
      });
      showOnce("The webhook's signing secret", created.secret);
      await list.refresh();
    });
  }

  /** @param {any} webhook */
  const remove = (webhook) => call("DELETE", url`/v1/webhooks/${webhook.id}`).then(list.refresh);
  const list = listing(
    "/v1/webhooks",
    {
      URL: (each) => each.url,
      Types: (each) => each.event_types?.join(", ") ?? "All",
      State: (each) => [
        badge(each.failures > 0 ? "failing" : "ok"),
        each.last_error && h("small", {}, each.last_error),
      ],
      Delivered: (each) => time(each.last_delivered_at, "Never"),
      "": (each) => confirmed("Delete", each.url, "Events that wait for it are not sent.", () => remove(each)),
    },
    "There are no webhooks. One gets these events by signed POST requests.",
  );
  poll(signal, list.refresh);
  return section("Webhooks", list.element, button("New webhook", create, "primary"));
}

/** @param {import("../main.js").View} view */
export function eventsPage({ signal }) {
  const list = listing(
    "/v1/events?newest_first=true",
    {
      Time: (each) => time(each.created_at),
      Type: (each) => code(each.type),
      About: ({ data }) =>
        data.sandbox_id
          ? h("a", { href: url`#/sandboxes/${data.sandbox_id}` }, data.name || data.sandbox_id)
          : h("a", { href: url`#/templates/${data.template}/${data.job_id}` }, data.template),
      Reason: ({ data }) => data.message || data.reason,
    },
    "Nothing has happened in the last week.",
  );
  onEvents(signal, list.refresh);
  return [heading("Events"), webhooks(signal), section("Latest", list.element)];
}
