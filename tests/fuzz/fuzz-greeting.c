/* fuzz-greeting.c: a connection's first bytes: a TLS hello, the head of a request, or anything else. */
#include "fuzz.h"
#include "gateway/tcp/greeting.h"
#include "lib/base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        Greeting greeting = greeting_parse((const char *) data, size);

        /* The name goes into certificates, queries and the log. */
        require(text_is_made_of(greeting.name, "abcdefghijklmnopqrstuvwxyz" DIGITS ".-_", 0,
                                HOST_NAME_SIZE - 1));
        require(!greeting.name[0] || greeting.kind == GREETING_TLS || greeting.kind == GREETING_HTTP);
        require((greeting.kind == GREETING_NONE) == (size == 0));
        return 0;
}
