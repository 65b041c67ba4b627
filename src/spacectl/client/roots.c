/* roots.c: libcurl knows only where its own distribution keeps the CAs, and spacectl runs on any. */
#include "spacectl/client/roots.h"

#include <stdlib.h>
#include <unistd.h>

static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Alpine, Arch, Gentoo, NixOS */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* RHEL, Fedora, Amazon Linux */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* Their older name for it */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/ssl/cert.pem",                                 /* Alpine's smallest images */
        NULL,
};
static const char *const directories[] = { "/etc/ssl/certs", NULL };

/* OpenSSL's variable comes before the usual places. */
static const char *find(const char *variable, const char *const *places) {
        const char *given = getenv(variable);

        if (given && given[0])
                return given;
        while (*places && access(*places, R_OK) < 0)
                places++;
        return *places;
}

bool roots_trust(CURL *easy) {
        const char *bundle = find("SSL_CERT_FILE", bundles), *directory = find("SSL_CERT_DIR", directories);

        return curl_easy_setopt(easy, CURLOPT_CAINFO, bundle) == CURLE_OK &&
               curl_easy_setopt(easy, CURLOPT_CAPATH, directory) == CURLE_OK &&
               curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, bundle) == CURLE_OK &&
               curl_easy_setopt(easy, CURLOPT_PROXY_CAPATH, directory) == CURLE_OK;
}
