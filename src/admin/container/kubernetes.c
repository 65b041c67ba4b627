/* kubernetes.c: the two calls that a pod makes to its cluster's API. The chart's Role allows no others. */
#include "admin/container/container.h"

#define ACCOUNT "/run/secrets/kubernetes.io/serviceaccount"

/* With a patch it changes the object, and otherwise reads it. */
static int call(const json_t *pod, const char *path, const json_t *patch, Buffer *answer, Fault *fault) {
        auto_free char *body = patch ? json_dumps(patch, JSON_COMPACT) : NULL;
        auto_buffer Buffer token = {}, headers = {};
        const char *url = FORMAT("%s%s", field_text_or(pod, "api", ""), path);

        int r = fault_explain(fault, file_load(ACCOUNT "/token", MIB, &token), "read the pod's token");
        if (r >= 0)
                r = buffer_printf(&headers,
                                  "Authorization: Bearer %s\nContent-Type: application/merge-patch+json\n",
                                  buffer_data(&token));
        return r < 0 ? r
                     : program_run(&(Program) { .argv = ARGV("curl", "--disable", "--fail", "--silent",
                                                             "--show-error", "--globoff", "--noproxy", "*",
                                                             "--max-time", "10", "--retry", "3",
                                                             "--retry-all-errors", "--cacert",
                                                             ACCOUNT "/ca.crt", "--header", "@" SECRET_PATH,
                                                             url, body ? "--request" : NULL, "PATCH",
                                                             "--data-binary", body),
                                                .secret = buffer_data(&headers),
                                                .output = answer },
                                   fault);
}

int kubernetes_get_replicas(const json_t *pod, Fault *fault) {
        auto_buffer Buffer answer = {};

        int r = call(pod, field_text_or(pod, "scale_path", ""), NULL, &answer, fault);
        if (r < 0)
                return r;

        auto_json json_t *scale = json_loads(buffer_data(&answer), 0, NULL);
        return (int) field_int(field(scale, "spec"), "replicas");
}

int kubernetes_publish_ca(const json_t *pod, Fault *fault) {
        auto_buffer Buffer ca = {}, answer = {};

        int r = fault_explain(fault, file_load(CA_CERTIFICATE, MIB, &ca), "read the CA");
        auto_json json_t *patch = json_pack("{s{ss}}", "data", "ca.crt", buffer_data(&ca));
        return r < 0 ? r : call(pod, field_text_or(pod, "ca_path", ""), patch, &answer, fault);
}
