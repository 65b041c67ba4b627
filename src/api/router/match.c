/* match.c: see match.h. */
#include "api/router/match.h"

#include "lib/base/text.h"

bool path_match(const char *template, const char *path, PathMatch *ret) {
        ret->count = 0;

        while (*template) {
                if (*template != '{') {
                        if (*template ++!= *path++)
                                return false;
                        continue;
                }

                size_t name_length = strcspn(++template, "}"), length = strcspn(path, "/:");
                if (length == 0 || ret->count == ELEMENTSOF(ret->parameters))
                        return false;

                typeof(ret->parameters[0]) *parameter = &ret->parameters[ret->count++];
                text_set(parameter->name, "%.*s", (int) name_length, template);
                text_set(parameter->value, "%.*s", length < sizeof(parameter->value) ? (int) length : 0,
                         path);
                template += name_length + 1;
                path += length;
        }
        return *path == '\0';
}
