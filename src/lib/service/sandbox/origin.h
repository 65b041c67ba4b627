/* origin.h: what a new sandbox is made from: a template, a checkpoint, or the parent of a fork. All three
 * come down to a manifest, which the sandbox keeps, so that it is not harmed by what later happens to its
 * origin. */
#pragma once

#include "lib/service/sandbox/spec.h"

/* Inside a transaction, which keeps the origin from being deleted. Gives the spec its manifest and digest,
 * and what it leaves to the template's defaults. */
int spec_resolve_origin(Caller *caller, SandboxSpec *spec);

/* The same from a row of releases, which it consumes. It holds nothing. */
int spec_resolve_release(SandboxSpec *spec, json_t *release);

/* Describes a child of a fork, from the capture that the fork is to make. The changes may give it a name, an
 * idle policy, a network policy or a lifetime; their env and metadata add to the parent's. */
int spec_describe_child(Caller *caller, const Sandbox *parent, const Uuid *capture,
                        const SandboxSpec *changes, SandboxSpec *ret);
