/* arn.c: takes an ARN apart. */
#include "lib/aws/arn.h"

#include "lib/aws/region.h"

#define ACCOUNT_LENGTH 12
#define NAME_ALPHABET LETTERS DIGITS "/_+=.@-"
#define SUFFIX_LENGTH 6
#define SUFFIXED_NAME_MAX (512 + 1 + SUFFIX_LENGTH)
#define FORM "arn:aws:secretsmanager:REGION:ACCOUNT:secret:NAME"

/* Returns the secret's name, or NULL if what should precede it does not. */
static const char *skip_to_name(const char *arn, Name *ret_region) {
        Name fields[6];

        for (size_t i = 0; i < ELEMENTSOF(fields); i++) {
                const char *colon = arn ? strchr(arn, ':') : NULL;
                if (!colon)
                        return NULL;

                text_set(fields[i].text, "%.*s", (int) (colon - arn), arn);
                arn = colon + 1;
        }

        *ret_region = fields[3];
        return streq(fields[0].text, "arn") && aws_is_region(ret_region->text) &&
                               streq(fields[1].text, aws_partition_of(ret_region->text).name) &&
                               streq(fields[2].text, "secretsmanager") &&
                               text_is_made_of(fields[4].text, DIGITS, ACCOUNT_LENGTH, ACCOUNT_LENGTH) &&
                               streq(fields[5].text, "secret")
                       ? arn
                       : NULL;
}

static bool has_suffix(const char *name, const char *alphabet) {
        const char *hyphen = strrchr(name, '-');

        return hyphen && hyphen > name && text_is_made_of(hyphen + 1, alphabet, SUFFIX_LENGTH, SUFFIX_LENGTH);
}

const char *secret_arn_parse(const char *arn, Name *ret_region) {
        const char *name = skip_to_name(arn, ret_region);

        if (!name || !text_is_made_of(name, NAME_ALPHABET, 1, SUFFIXED_NAME_MAX))
                return "is not the ARN of a secret, which is like " FORM "-AbC123";
        return has_suffix(name, LETTERS DIGITS)
                       ? NULL
                       : "is a partial ARN; give the whole one, which ends with a hyphen and six characters";
}

const char *secret_arn_check_pattern(const char *pattern) {
        const char *name = skip_to_name(pattern, &(Name) {});

        if (!name || !text_is_made_of(name, NAME_ALPHABET "*?", 1, SUFFIXED_NAME_MAX))
                return "is not like " FORM ", with * and ? only in the name";
        return name[strlen(name) - 1] == '*' || has_suffix(name, LETTERS DIGITS "?")
                       ? NULL
                       : "must end with *, or with the hyphen and six characters that AWS adds, such as -??????";
}
