// Network policies: made from a few words, and widened by one domain.
import { ApiError, get, operate } from "../api.js";
import { pathOf } from "./actions.js";

/**
 * Undefined leaves the policy to the template and the operator.
 * @param {string[]} domains
 * @param {string[]} profiles
 */
export function policyFor(domains, profiles) {
  if (domains.length + profiles.length === 0) return undefined;
  const allow = domains.map((domain) => ({ [domain.startsWith("*") ? "wildcard_domain" : "domain"]: domain }));
  return { egress: { default_action: "deny", allow }, profiles };
}

/**
 * Null if the operator's default holds.
 * @param {string} id
 */
export async function loadPolicy(id) {
  try {
    const policy = await get(`${pathOf(id)}/network-policy`);
    return policy.uses_default_egress ? null : policy;
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return null;
    throw error;
  }
}

/**
 * @param {string} id
 * @param {any} policy
 */
export function storePolicy(id, policy) {
  if (policy.header_transforms || policy.socks_proxy)
    throw new Error(
      "This policy has E2B's header rules or proxy, which a change from here would drop. Use the E2B SDK.",
    );
  return operate("PATCH", pathOf(id), { network_policy: { mode: "set", policy } });
}

/**
 * @param {string} id
 * @param {string} domain
 */
export async function allowDomain(id, domain) {
  const policy = (await loadPolicy(id)) ?? { egress: { default_action: "deny", allow: [] } };
  const isWhole = (/** @type {any} */ rule) => rule.domain === domain && Object.keys(rule).length === 1;
  if (!policy.egress.allow.some(isWhole)) policy.egress.allow.push({ domain });
  await storePolicy(id, policy);
}
