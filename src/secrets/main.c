/* main.c: space-secrets, which reads secrets from AWS Secrets Manager as the node. It exists because
 * space-egress, which has the key for all secrets, has no network.
 *
 * systemd starts one process for each call, so it may block. It has no key and no database.
 *
 * Trusts: space-egress, to ask only for ARNs that the operator has allowed. */
#include <signal.h>
#include <sys/prctl.h>

#include "lib/aws/arn.h"
#include "lib/aws/identity.h"
#include "lib/aws/region.h"
#include "lib/base/log.h"
#include "lib/egress/fetched.h"
#include "lib/ipc/ipc.h"
#include "secrets/answer.h"

#define REQUEST_TIMEOUT (8 * SEC)
#define ANSWER_MAX (512 * KIB) /* A secret has up to 64 KiB, and JSON may spell a byte with six. */
#define SEE_THE_JOURNAL "; the node's journal says why"

typedef struct Batch {
        AwsClient client;
        AwsIdentity identity;
        usec_t deadline;
        json_t *silent_regions; /* These have not answered, and are not waited for again. */
} Batch;

static void batch_done(Batch *batch) {
        aws_client_done(&batch->client);
        aws_identity_done(&batch->identity);
        json_decref(batch->silent_regions);
}

static int get_secret_value(Batch *batch, const AwsKeys *keys, const char *arn, const char *region,
                            Buffer *answer, Fault *fault) {
        auto_buffer Buffer body = {};

        /* A valid ARN has nothing that JSON must escape. */
        int r = buffer_printf(&body, "{\"SecretId\":\"%s\"}", arn);
        if (r < 0)
                return r;

        const char *own_url =
                FORMAT("https://secretsmanager.%s.%s/", region, aws_partition_of(region).domain);
        AwsRequest request = {
                "POST",
                aws_variable("AWS_ENDPOINT_URL_SECRETS_MANAGER") ?: own_url,
                { "Content-Type: application/x-amz-json-1.1", "X-Amz-Target: secretsmanager.GetSecretValue" },
                buffer_data(&body),
                body.size,
                *keys,
                region,
                "secretsmanager",
                .timeout = REQUEST_TIMEOUT,
                .answer = answer,
                .answer_max = ANSWER_MAX,
        };
        return aws_request(&batch->client, &request, fault);
}

static json_t *fetch(Batch *batch, const AwsKeys *keys, const char *arn) {
        auto_buffer Buffer answer = {};
        Fault fault = {};
        Name region;

        const char *flaw = secret_arn_parse(arn, &region);
        if (flaw)
                return outcome_of_failure(FORMAT("secret_arn %s", flaw), false);
        if (monotonic() > batch->deadline)
                return outcome_of_failure("AWS Secrets Manager answers too slowly", true);

        if (!array_has_text(batch->silent_regions, region.text)) {
                int status = get_secret_value(batch, keys, arn, region.text, &answer, &fault);
                if (status >= 0)
                        return answer_judge(arn, status, &answer);

                fault_ensure(&fault, status);
                log_warning("AWS Secrets Manager in %s does not answer: %s", region.text, fault.message);
                json_array_append_new(batch->silent_regions, json_string(region.text));
        }
        return outcome_of_failure("AWS Secrets Manager does not answer" SEE_THE_JOURNAL, true);
}

/* A batch ends long before keys do, so it asks for them once. */
static int method_fetch(void *, const json_t *parameters, IpcReply *reply, Fault *) {
        auto_cleanup(batch_done)
                Batch batch = { .deadline = after(FETCH_TIME), .silent_regions = json_array() };
        auto_json json_t *outcomes = json_array(), *without_keys = NULL;
        Fault fault = {};
        AwsKeys keys;

        int r = aws_identity_keys(&batch.identity, &keys, &fault);
        if (r < 0) {
                fault_ensure(&fault, r);
                log_warning("Cannot fetch secrets: %s", fault.message);
                without_keys = outcome_of_failure(
                        r == -ENOKEY ? fault.message
                                     : "the node gets no keys for its AWS identity" SEE_THE_JOURNAL,
                        true);
        }

        for_each_text(arn, field(parameters, "arns"))
                if (json_array_append_new(outcomes,
                                          r < 0 ? json_incref(without_keys) : fetch(&batch, &keys, arn)) < 0)
                        return -ENOMEM;

        reply->body = json_pack("{sO}", "outcomes", outcomes);
        return reply->body ? 0 : -ENOMEM;
}

int main(void) {
        static const IpcMethod methods[] = {
                { SECRETS_METHOD("Fetch"), method_fetch, { "space-egress" } },
                {},
        };

        /* A core file would hold secrets, so there must be none. */
        (void) prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
        signal(SIGPIPE, SIG_IGN);
        return ipc_serve_connection(methods, NULL) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
