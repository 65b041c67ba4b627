/* identity.c: asks the credentials agent for keys, and decides when to ask again. */
#include "lib/aws/identity.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/text.h"

#define URL_VARIABLE "AWS_CONTAINER_CREDENTIALS_FULL_URI"
#define TOKEN_VARIABLE "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"
#define TOKEN_ALPHABET LETTERS DIGITS "+/=._~-"
#define TOKEN_MAX (16 * KIB)
#define ANSWER_MAX (64 * KIB)
#define ANSWER_VALUES_MAX 64
#define AGENT_TIMEOUT (10 * SEC)

/* Keys are renewed this long before their end, or halfway there if they come with less than twice as much. */
#define RENEWAL_MARGIN (5 * MINUTE)

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(char *, curl_free)

void aws_identity_done(AwsIdentity *identity) {
        json_decref(identity->grant);
}

void aws_identity_doubt(AwsIdentity *identity) {
        identity->renew_at = 0;
}

/* The addresses are those that AWS's SDKs allow. libcurl parses the URL, so that it cannot read another host
 * into it later. */
bool aws_agent_url_is_safe(const char *url) {
        auto_cleanup(curl_url_cleanupp) CURLU *parts = curl_url();
        auto_cleanup(curl_freep) char *scheme = NULL, *host = NULL;
        struct in_addr address;

        if (!parts || curl_url_set(parts, CURLUPART_URL, url, 0) ||
            curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0) ||
            curl_url_get(parts, CURLUPART_HOST, &host, 0))
                return false;
        if (!streq(scheme, "http"))
                return streq(scheme, "https");
        return STR_IN_SET(host, "169.254.170.23", "[fd00:ec2::23]", "169.254.170.2", "localhost", "[::1]") ||
               (inet_pton(AF_INET, host, &address) > 0 &&
                ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

/* Each of the keys goes into a header. */
int aws_identity_accept(AwsIdentity *identity, const char *answer, size_t size) {
        static const char *const keys[] = { "AccessKeyId", "SecretAccessKey", "Token" };
        auto_json json_t *grant = json_load_untrusted(answer, size, ANSWER_VALUES_MAX);
        usec_t end;

        for (size_t i = 0; i < ELEMENTSOF(keys); i++)
                if (!text_is_made_of(field_text_or(grant, keys[i], ""), TOKEN_ALPHABET, 1, TOKEN_MAX))
                        return -EBADMSG;
        if (timestamp_parse(field_text(grant, "Expiration"), &end) < 0)
                return -EBADMSG;

        json_decref(identity->grant);
        *identity =
                (AwsIdentity) { TAKE_PTR(grant), end, end - MIN(RENEWAL_MARGIN, (end - wall_clock()) / 2) };
        return 0;
}

/* The file is replaced before its token expires, so it is read each time. */
static int append_authorization(const char *path, Buffer *out, Fault *fault) {
        auto_buffer Buffer token = {};

        int r = file_load(path, TOKEN_MAX, &token);
        if (r < 0)
                return fail(fault, FAULT_PRECONDITION,
                            "cannot read the token of the node's AWS identity, %s: %s", path, strerror(-r));

        const char *text = buffer_data(&token);
        size_t length = strcspn(text, "\r\n");
        if (length == 0 || length + strspn(text + length, "\r\n") != token.size)
                return fail(fault, FAULT_PRECONDITION,
                            "the token of the node's AWS identity, %s, is not one line", path);
        return buffer_printf(out, "Authorization: %.*s", (int) length, text);
}

static int ask_agent(AwsIdentity *identity, const char *url, const char *authorization, Fault *fault) {
        auto_cleanup(aws_client_done) AwsClient client = {};
        auto_buffer Buffer answer = {};
        Fault cause = {};

        int status = aws_request(&client,
                                 &(AwsRequest) { "GET",
                                                 url,
                                                 { "Accept: application/json", authorization },
                                                 .avoids_proxy = true,
                                                 .timeout = AGENT_TIMEOUT,
                                                 .answer = &answer,
                                                 .answer_max = ANSWER_MAX },
                                 &cause);
        if (status < 0) {
                fault_ensure(&cause, status);
                fault_set(fault, FAULT_UNAVAILABLE,
                          "the agent of the node's AWS identity does not answer: %.300s", cause.message);
                return -EAGAIN;
        }
        if (status != 200) {
                fault_set(fault, FAULT_UNAVAILABLE, "the agent of the node's AWS identity answered %d %.*s",
                          status, (int) MIN(answer.size, 256), buffer_data(&answer));
                return status >= 500 || status == 429 ? -EAGAIN : FAULTED;
        }
        if (aws_identity_accept(identity, buffer_data(&answer), answer.size) < 0)
                return fail(fault, FAULT_UNAVAILABLE,
                            "the agent of the node's AWS identity did not answer with a valid AccessKeyId, "
                            "SecretAccessKey, Token and Expiration");
        return 0;
}

static int renew(AwsIdentity *identity, Fault *fault) {
        const char *url = aws_variable(URL_VARIABLE), *token_file = aws_variable(TOKEN_VARIABLE);
        auto_buffer Buffer authorization = {};

        if (!url || !token_file) {
                fault_set(fault, FAULT_PRECONDITION, "the node has no AWS identity: %s not set",
                          url          ? TOKEN_VARIABLE " is"
                          : token_file ? URL_VARIABLE " is"
                                       : URL_VARIABLE " and " TOKEN_VARIABLE " are");
                return -ENOKEY;
        }
        if (!aws_agent_url_is_safe(url))
                return fail(fault, FAULT_PRECONDITION,
                            URL_VARIABLE " must be an https URL, or an http one of loopback, 169.254.170.23, "
                                         "[fd00:ec2::23] or 169.254.170.2");

        int r = append_authorization(token_file, &authorization, fault);
        return r < 0 ? r : ask_agent(identity, url, buffer_data(&authorization), fault);
}

int aws_identity_keys(AwsIdentity *identity, AwsKeys *ret, Fault *fault) {
        int r = wall_clock() >= identity->renew_at ? renew(identity, fault) : 0;
        usec_t left = identity->expires_at - wall_clock();

        if (r < 0 && left <= 0)
                return r;

        /* The old keys still work, so an agent that is away stops nothing yet. */
        if (r < 0) {
                identity->renew_at = identity->expires_at - left / 2;
                *fault = (Fault) {};
        }
        *ret = (AwsKeys) { field_text(identity->grant, "AccessKeyId"),
                           field_text(identity->grant, "SecretAccessKey"),
                           field_text(identity->grant, "Token") };
        return 0;
}
