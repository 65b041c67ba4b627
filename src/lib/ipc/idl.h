/* idl.h: shorthands for sd-varlink's interface definitions, which make every field carry a comment. */
#pragma once

#include <systemd/sd-varlink-idl.h>

extern const sd_varlink_interface vl_interface_Admin, vl_interface_Host;

/* Returns the definition of the interface that a method belongs to, or NULL if that interface has none. */
const sd_varlink_interface *interface_of(const char *method);

/* An optional field may be missing or null. */
#define REQUIRED 0
#define OPTIONAL SD_VARLINK_NULLABLE
#define ARRAY SD_VARLINK_ARRAY
#define MAP SD_VARLINK_MAP

#define IN(name, type, flags, comment)                                                                       \
        SD_VARLINK_FIELD_COMMENT(comment), SD_VARLINK_DEFINE_INPUT(name, SD_VARLINK_##type, flags)
#define OUT(name, type, flags, comment)                                                                      \
        SD_VARLINK_FIELD_COMMENT(comment), SD_VARLINK_DEFINE_OUTPUT(name, SD_VARLINK_##type, flags)
#define MEMBER(name, type, flags, comment)                                                                   \
        SD_VARLINK_FIELD_COMMENT(comment), SD_VARLINK_DEFINE_FIELD(name, SD_VARLINK_##type, flags)

/* Entries in an interface's list of symbols. */
#define LIST_METHOD(name, comment) SD_VARLINK_SYMBOL_COMMENT(comment), &vl_method_##name
#define LIST_TYPE(name, comment) SD_VARLINK_SYMBOL_COMMENT(comment), &vl_type_##name
