/* fuzz-login.c: what space-link reads of a database session: a daemon's startup packet, and a server's
 * challenge or refusal. */
#include "fuzz.h"
#include "link/scram.h"
#include "link/wire.h"

static void pass_on(const char *bytes, size_t size) {
        auto_buffer Buffer packet = {};
        Startup given, passed;

        if (startup_parse(bytes, size, &given) < 0)
                return;

        require(startup_format(&given, "role", "space", &packet) >= 0);
        require(wire_number(buffer_data(&packet)) == packet.size);
        require(startup_parse(buffer_data(&packet) + 4, packet.size - 4, &passed) >= 0);
        require(given.is_cancel ? passed.is_cancel
                                : streq(passed.user, "role") && streq(passed.database, "space"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_cleanup(scram_done) Scram scram = { "password", .nonce = "n" };
        auto_buffer Buffer text = {}, out = {};

        pass_on((const char *) data, size);

        require(buffer_append(&text, data, size) >= 0 && buffer_append(&text, "", 1) >= 0);
        require(strlen(wire_error_message(buffer_data(&text), size)) < size + 32);
        (void) scram_answer(&scram, buffer_data(&text), &out);
        require(!scram_verify(&scram, buffer_data(&text)));
        return 0;
}
