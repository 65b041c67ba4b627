-- Volumes, and the sandboxes that own them.

-- The sandbox that last mounted a volume for writing owns it until that sandbox is deleted or has failed.
CREATE OR REPLACE VIEW volume_status AS
SELECT volumes.id, volumes.organization_id, volumes.node_id, volumes.name, size_mib, token, last_owner_id,
    volumes.created_at, deleted_at,
    sandboxes.id AS owner_id, api AS owner_api, state AS owner_state, sandboxes.volumes AS owner_mounts
FROM volumes LEFT JOIN sandboxes ON sandboxes.id = last_owner_id AND state NOT IN ('deleted', 'failed')
WHERE deleted_at IS NULL;

CREATE OR REPLACE TRIGGER dropped AFTER UPDATE OF deleted_at ON volumes
    EXECUTE FUNCTION announce('garbage');
