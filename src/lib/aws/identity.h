/* identity.h: the node's own AWS identity, by the protocol of EKS Pod Identity. An agent at
 * AWS_CONTAINER_CREDENTIALS_FULL_URI hands out keys that expire, to whoever shows the token in
 * AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE.
 *
 * There is no other source. EC2's metadata service would give the machine's role, which nobody meant for this
 * node. */
#pragma once

#include "lib/aws/request.h"

/* Zero-initialised, it has no keys yet. */
typedef struct AwsIdentity {
        json_t *grant; /* The agent's last answer. */
        usec_t expires_at, renew_at;
} AwsIdentity;

void aws_identity_done(AwsIdentity *identity);

/* Asks the agent if the keys are missing or will expire soon, so call it before each request. The keys last
 * until the next call. -ENOKEY means that the node has no identity, and -EAGAIN that its agent may do better
 * later. Both fill in the fault. It blocks. */
int aws_identity_keys(AwsIdentity *identity, AwsKeys *ret, Fault *fault);

/* Has the next call ask the agent again, as after AWS has refused the keys. */
void aws_identity_doubt(AwsIdentity *identity);

/* Whether the token may be sent there: over TLS, or else to loopback or to the address of an agent. */
bool aws_agent_url_is_safe(const char *url);

/* Takes the keys from an agent's answer. -EBADMSG leaves the identity as it was. */
int aws_identity_accept(AwsIdentity *identity, const char *answer, size_t size);
