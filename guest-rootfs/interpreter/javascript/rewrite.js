// Makes a cell fit for the inspector, which runs scripts and not modules. Lines keep their numbers.
"use strict";

// Debian's Node.js depends on these.
const PARSER = "/usr/share/nodejs/acorn";
const WALKER = "/usr/share/nodejs/acorn-walk";

function importAsDeclaration({ specifiers, source, end }, code) {
  const attributes = code.slice(source.end, end).match(/\{.*\}/s);
  const options = attributes ? `, { with: ${attributes[0].replaceAll("\n", " ")} }` : "";
  const loaded = `await __space.load(${source.raw}${options})`;
  const declarations = specifiers.map(({ type, local, imported }) => {
    if (type === "ImportNamespaceSpecifier") return `${local.name} = ${loaded}`;
    return `{ ${imported?.raw ?? imported?.name ?? "default"}: ${local.name} } = ${loaded}`;
  });
  return declarations.length > 0 ? `const ${declarations.join(", ")};` : `void ${loaded};`;
}

// Passes imports and top-level awaits through the kernel's hooks.
function rewrite(code, cellNumber) {
  if (!/\b(import|await)\b/.test(code)) return code;
  let program;
  try {
    const options = { ecmaVersion: "latest", allowAwaitOutsideFunction: true, allowImportExportEverywhere: true };
    program = require(PARSER).parse(code, options);
  } catch {
    // V8 explains it better.
    return code;
  }

  const edits = [];
  require(WALKER).ancestor(program, {
    ImportDeclaration(node) {
      const newlines = code.slice(node.start, node.end).replace(/[^\n]/g, "");
      edits.push([node.start, node.end, importAsDeclaration(node, code) + newlines]);
    },
    ImportExpression({ start }) {
      edits.push([start, start + "import".length, "__space.load"]);
    },
    AwaitExpression({ start, end }, ancestors) {
      if (ancestors.some(({ type }) => type.includes("Function"))) return;
      edits.push([start, start, `__space.resume(${cellNumber}, `], [end, end, ")"]);
    },
  });

  let result = "";
  let position = 0;
  for (const [start, end, text] of edits.sort((a, b) => a[0] - b[0])) {
    result += code.slice(position, start) + text;
    position = end;
  }
  return result + code.slice(position);
}

module.exports = { rewrite };
