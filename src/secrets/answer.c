/* answer.c: takes the value from a success, and tells a passing failure from a refusal. A tenant reads the
 * problems, so they never quote AWS's message, which names the node's role. */
#include "secrets/answer.h"

#include "lib/base/text.h"
#include "lib/egress/fetched.h"

#define ANSWER_VALUES_MAX 256
#define NO_SUCH_SECRET "AWS Secrets Manager has no secret with exactly this ARN"

json_t *outcome_of_failure(const char *problem, bool is_passing) {
        return json_pack("{ss sb}", "problem", problem, "is_passing", is_passing);
}

/* The line end of a secret that was made from a file is no part of it. */
static json_t *take_value(const char *value) {
        size_t length = strlen(value);

        while (length > 0 && strchr("\r\n", value[length - 1]))
                length--;
        if (length < SECRET_LENGTH_MIN || length > SECRET_LENGTH_MAX || !secret_fits_header(value, length))
                return outcome_of_failure(
                        FORMAT("the secret's value is not a text of %d to %d bytes of printable "
                               "ASCII, with no space at either end",
                               SECRET_LENGTH_MIN, SECRET_LENGTH_MAX),
                        false);
        return json_pack("{ss%}", "value", value, length);
}

/* The type may have a namespace before it, and an address after. */
static Name error_type(const json_t *answer) {
        const char *type = field_text_or(answer, "__type", ""), *hash = strrchr(type, '#');
        Name name;

        type = hash ? hash + 1 : type;
        text_set(name.text, "%.*s", (int) strspn(type, LETTERS DIGITS), type);
        return name;
}

/* These say nothing about the secret. Any other refusal withdraws its value. */
static bool is_passing(int status, const char *type) {
        return status / 100 != 4 || status == 408 || status == 429 ||
               STR_IN_SET(type, "ThrottlingException", "ExpiredTokenException", "InvalidSignatureException",
                          "RequestExpired", "UnrecognizedClientException", "InternalServiceError");
}

json_t *answer_judge(const char *arn, int status, const Buffer *body) {
        auto_json json_t *answer = json_load_untrusted(buffer_data(body), body->size, ANSWER_VALUES_MAX);
        Name type = error_type(answer);

        /* To AWS, an ARN may also be the partial one of a secret whose name ends like a whole one. That
         * secret's own ARN has not been allowed. */
        if (status == 200 && field_text(answer, "ARN"))
                return field_is(answer, "ARN", arn) ? take_value(field_text_or(answer, "SecretString", ""))
                                                    : outcome_of_failure(NO_SUCH_SECRET, false);
        if (streq(type.text, "ResourceNotFoundException"))
                return outcome_of_failure(NO_SUCH_SECRET, false);

        const char *meaning = streq(type.text, "AccessDeniedException") ? ": the node's role may not read it"
                              : streq(type.text, "InvalidRequestException")
                                      ? ", as it does for a secret that is scheduled for deletion"
                                      : "";
        return outcome_of_failure(FORMAT("AWS Secrets Manager answered %d %s%s", status,
                                         type.text[0] ? type.text : "with no secret", meaning),
                                  is_passing(status, type.text));
}
