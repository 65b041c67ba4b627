# Joins files of schemas into one document, and writes it as a C string. JSON's escapes are C's too.
map(to_entries) | add
| if (map(.key) | unique | length) < length then error("two schemas have the same name") end
| "const char \($name)_schemas_text[] = \(from_entries | tojson | tojson);"
