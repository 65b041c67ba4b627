// A file browser. The address holds the directory, which starts as the user's home.
import { call, request, url } from "../api.js";
import { ask, confirmed, field } from "../dialogs.js";
import { fill, h } from "../dom.js";
import { download } from "../download.js";
import { bytes, time } from "../format.js";
import { upload } from "../upload.js";
import { button, code, empty, loader, notify, table, toolbar } from "../widgets.js";
import { pathOf } from "./actions.js";

const EDIT_BYTES_MAX = 1024 * 1024;
const ROWS_MAX = 1000;

/** @param {any} entry */
const isDirectory = (entry) => entry.file_type === "directory";

/** @param {import("./page.js").Tab} tab */
export function filesTab({ id, path: [wanted = "."] }) {
  const files = `${pathOf(id)}/files`;
  const progress = h("small", { role: "status" });
  let directory = wanted;

  /** @param {string} name */
  const below = (name) => `${directory.replace(/\/$/, "")}/${name}`;

  /**
   * @param {string} path
   * @param {string} text
   */
  const link = (path, text) => h("a", { href: url`#/sandboxes/${id}/files/${path}` }, text);

  /**
   * @param {string} verb
   * @param {object} body
   */
  const change = (verb, body) => call("POST", `${files}:${verb}`, body).then(list.refresh);

  /**
   * @param {string} path
   * @param {Blob} content
   */
  const store = (path, content) =>
    upload(files + url`:upload?path=${path}`, content, (percent) => fill(progress, `${path}: ${percent} %`)).finally(
      () => fill(progress),
    );

  /** @param {any} entry */
  async function save(entry) {
    const response = await request(
      files + url`:download?path=${entry.path}` + (isDirectory(entry) ? "&format=tar" : ""),
    );
    download(entry.name + (isDirectory(entry) ? ".tar" : ""), await response.blob());
  }

  /** @param {any} entry */
  async function edit(entry) {
    const response = await request(`${files}:read`, {
      method: "POST",
      body: { path: entry.path, length: EDIT_BYTES_MAX + 1 },
    });
    const content = await response.arrayBuffer();
    const value = new TextDecoder("utf-8", { ignoreBOM: true }).decode(content);

    // A text area would not give these back as they are.
    if (content.byteLength > EDIT_BYTES_MAX || /[\0\r\ufffd]/.test(value))
      throw new Error("Only UTF-8 text of up to 1 MiB, with Unix line ends, can be edited here. Download it instead.");
    ask(entry.name, field("Content", "content", { rows: 20, value }), "Save", (values) =>
      store(entry.path, new Blob([values.content])).then(list.refresh),
    );
  }

  /** @param {any} entry */
  function actions(entry) {
    const consequence = isDirectory(entry) ? "All that it holds is deleted too." : "This cannot be undone.";
    return [
      entry.file_type === "file" && button("Edit", () => edit(entry)),
      ["file", "directory"].includes(entry.file_type) && button("Download", () => save(entry)),
      confirmed("Delete", entry.name, consequence, () => change("remove", { path: entry.path, recursive: true })),
    ];
  }

  async function load() {
    directory = (await call("POST", `${files}:stat`, { path: wanted })).entry.path.replace(/\/\.$/, "") || "/";
    return /** @type {any[]} */ ((await call("POST", `${files}:list`, { path: directory })).entries);
  }

  /** @param {any[]} entries */
  function show(entries) {
    const parts = directory.split("/").filter(Boolean);
    const trail = parts.map((part, i) => [i > 0 && "/", link(`/${parts.slice(0, i + 1).join("/")}`, part)]);
    /** @type {import("../widgets.js").Columns} */
    const columns = {
      Name: (each) => [
        isDirectory(each) ? link(each.path, `${each.name}/`) : each.name,
        each.symlink_target && [" → ", link(each.path, each.symlink_target)],
      ],
      Size: (each) => each.file_type === "file" && bytes(each.size_bytes),
      Mode: (each) => code((each.mode & 0o7777).toString(8)),
      Modified: (each) => time(each.modified_at),
      "": actions,
    };

    entries.sort((a, b) => Number(isDirectory(b)) - Number(isDirectory(a)) || a.name.localeCompare(b.name));
    return [
      h("nav", { class: "trail", "aria-label": "Directory" }, link("/", "/"), trail),
      table(columns, entries.slice(0, ROWS_MAX), "This directory is empty."),
      entries.length > ROWS_MAX && empty(`These are the first ${ROWS_MAX} of ${entries.length}.`),
    ];
  }

  const list = loader(load, show);
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  picker.addEventListener("change", async () => {
    for (const file of [...(picker.files ?? [])]) await store(below(file.name), file).catch(notify);
    picker.value = "";
    await list.refresh();
  });

  const makeDirectory = () =>
    ask("New directory", field("Name", "name", { required: true }), "Create", ({ name }) =>
      change("mkdir", { path: below(name) }),
    );
  return [
    toolbar(
      button("Upload", () => picker.click(), "primary"),
      button("New directory", makeDirectory),
      button("Refresh", list.refresh),
      picker,
      progress,
    ),
    list.element,
  ];
}
