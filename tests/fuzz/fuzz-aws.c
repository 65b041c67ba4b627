/* fuzz-aws.c: a tenant's ARN, an operator's pattern and store URL, and the answers of S3, of Secrets Manager
 * and of a credentials agent. */
#include "fuzz.h"
#include "lib/aws/arn.h"
#include "lib/aws/identity.h"
#include "objstore/location.h"
#include "objstore/xml.h"
#include "secrets/answer.h"

static void check_answers(const Buffer *body) {
        auto_cleanup(aws_identity_done) AwsIdentity identity = {};
        auto_json json_t *success = answer_judge("arn", 200, body), *refusal = answer_judge("arn", 400, body);
        Name code;

        require(success && !strpbrk(field_text_or(success, "value", ""), "\r\n"));
        require(field(refusal, "problem") && !field(refusal, "value"));
        require(!xml_text(body, "Code", code.text, sizeof(code.text)) || xml_has(body, "Code"));
        require(aws_identity_accept(&identity, buffer_data(body), body->size) < 0 ||
                !strpbrk(field_text_or(identity.grant, "Token", "\n"), "\r\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        auto_free char *text = strndup((const char *) data, size);
        auto_json json_t *store = json_pack("{ss?}", "url", text);
        Name region;

        require(text);
        if (!secret_arn_parse(text, &region)) {
                require(text_is_made_of(region.text, LETTERS DIGITS "-", 1, 32) && !strpbrk(text, "\"\\*?"));
                require(!secret_arn_check_pattern(text));
        }
        require(secret_arn_check_pattern(text) || !strpbrk(text, "%\\"));
        require(!store || location_complete(store, NULL, &(Fault) {}) < 0 || field(store, "region"));
        check_answers(&(Buffer) { (char *) data, .size = size });
        return 0;
}
