/* fuzz-dns.c: a guest's queries. The gateway has no resolver here, so to ask upstream would be a crash. */
#include "gateway/dns/resolver.h"
#include "gateway/dns/server.h"
#include "relay.h"

static bool asks_for_good_test(const uint8_t *data, size_t size) {
        auto_dns ares_dns_record_t *query = NULL;
        const char *name;

        return ares_dns_parse(data, size, 0, &query) == ARES_SUCCESS &&
               ares_dns_record_query_get(query, 0, &name, NULL, NULL) == ARES_SUCCESS &&
               strcasecmp(name, "good.test") == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_dns ares_dns_record_t *response = NULL;
        auto_buffer Buffer bytes = {};

        if (asks_for_good_test(data, size) || dns_answer(fuzzed_gateway(), data, size, true, &bytes) < 0)
                return 0;

        require(ares_dns_parse((const uint8_t *) buffer_data(&bytes), bytes.size, 0, &response) ==
                ARES_SUCCESS);
        require(ares_dns_record_get_rcode(response) == ARES_RCODE_NXDOMAIN);
        require(memcmp(buffer_data(&bytes), data, 2) == 0);
        return 0;
}
