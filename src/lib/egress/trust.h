/* trust.h: where a guest has the interception CA. */
#pragma once

#define GUEST_CA "/usr/local/share/ca-certificates/space-interception-ca.crt"
#define GUEST_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define GUEST_JAVA_STORE "/etc/ssl/certs/java/space-cacerts.p12"
