// Turns a TypeScript cell into JavaScript, without checking its types. Lines keep their numbers.
"use strict";

// Debian's package node-babel7 has these.
const COMPILER = "/usr/share/nodejs/@babel/core";
const PLUGIN = "/usr/share/nodejs/@babel/plugin-transform-typescript";

function stripTypes(code) {
  const stripped = require(COMPILER).transformSync(code, {
    filename: "cell.ts",
    babelrc: false,
    configFile: false,
    highlightCode: false,
    retainLines: true,
    // An import that this cell does not use may be for the next.
    plugins: [[require(PLUGIN), { onlyRemoveTypeImports: true, allowDeclareFields: true }]],
  });
  // Babel adds this to mark the code as a module, which a cell is not.
  return stripped.code.replace(/export \{\};$/, "");
}

module.exports = { stripTypes };
