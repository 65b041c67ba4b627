/* query.h: SQL("... $1 ... $2", a, b) builds a statement whose parameters are typed by the compiler.
 * Text, JSON, integers and booleans are taken; a NULL pointer is SQL's NULL. */
#pragma once

#include <jansson.h>

#include "lib/base/macro.h"

#define QUERY_PARAMETERS_MAX 24

typedef struct Parameter {
        enum {
                PARAMETER_END,
                PARAMETER_TEXT,
                PARAMETER_JSON,
                PARAMETER_INTEGER,
        } type;
        union {
                const char *text;
                const json_t *json;
                int64_t integer;
        };
} Parameter;

typedef struct Query {
        const char *text;
        const Parameter *parameters;
} Query;

static inline Parameter parameter_text(const char *text) {
        return (Parameter) { PARAMETER_TEXT, .text = text };
}

static inline Parameter parameter_json(const json_t *json) {
        return (Parameter) { PARAMETER_JSON, .json = json };
}

/* PostgreSQL reads 0 and 1 as booleans too. */
static inline Parameter parameter_integer(int64_t integer) {
        return (Parameter) { PARAMETER_INTEGER, .integer = integer };
}

/* clang-format off */
#define PARAMETER(x) _Generic((x),                                      \
        char *: parameter_text, const char *: parameter_text,           \
        json_t *: parameter_json, const json_t *: parameter_json,       \
        default: parameter_integer)(x),

#define PARAMETERS_1(x) PARAMETER(x)
#define PARAMETERS_2(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_1(__VA_ARGS__))
#define PARAMETERS_3(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_2(__VA_ARGS__))
#define PARAMETERS_4(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_3(__VA_ARGS__))
#define PARAMETERS_5(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_4(__VA_ARGS__))
#define PARAMETERS_6(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_5(__VA_ARGS__))
#define PARAMETERS_7(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_6(__VA_ARGS__))
#define PARAMETERS_8(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_7(__VA_ARGS__))
#define PARAMETERS_9(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_8(__VA_ARGS__))
#define PARAMETERS_10(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_9(__VA_ARGS__))
#define PARAMETERS_11(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_10(__VA_ARGS__))
#define PARAMETERS_12(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_11(__VA_ARGS__))
#define PARAMETERS_13(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_12(__VA_ARGS__))
#define PARAMETERS_14(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_13(__VA_ARGS__))
#define PARAMETERS_15(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_14(__VA_ARGS__))
#define PARAMETERS_16(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_15(__VA_ARGS__))
#define PARAMETERS_17(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_16(__VA_ARGS__))
#define PARAMETERS_18(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_17(__VA_ARGS__))
#define PARAMETERS_19(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_18(__VA_ARGS__))
#define PARAMETERS_20(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_19(__VA_ARGS__))
#define PARAMETERS_21(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_20(__VA_ARGS__))
#define PARAMETERS_22(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_21(__VA_ARGS__))
#define PARAMETERS_23(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_22(__VA_ARGS__))
#define PARAMETERS_24(x, ...) PARAMETER(x) __VA_OPT__(PARAMETERS_23(__VA_ARGS__))

#define SQL(text, ...) \
        (&(const Query) { (text), (const Parameter[]) { __VA_OPT__(PARAMETERS_24(__VA_ARGS__)) {} } })
/* clang-format on */
