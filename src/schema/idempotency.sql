-- Idempotency keys. A key is kept for a day, with a hash of its request and the ID of what that request made.

-- Returns false if an earlier request has the key. A concurrent one is waited for. A caller with no key passes ''.
CREATE OR REPLACE FUNCTION claim_idempotency_key(organization uuid, key text, request text, resource uuid)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF key = '' THEN
        RETURN true;
    END IF;

    INSERT INTO idempotency_keys (organization_id, key_hash, request_hash, resource_id)
    VALUES (organization, key, request, resource)
    ON CONFLICT (organization_id, key_hash) DO UPDATE
    SET request_hash = request, resource_id = resource, result = NULL, created_at = now()
    WHERE idempotency_keys.created_at < now() - interval '24 hours';
    RETURN FOUND;
END $$;
