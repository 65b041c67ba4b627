-- What the pods of the Helm chart keep in the database, since their volumes may not last.

ALTER TABLE rack
    ADD COLUMN cluster jsonb, -- The cluster's networks and domains, as the destinations of a policy's rules.
    ADD COLUMN given_keys jsonb NOT NULL DEFAULT '{}'; -- The id and hash of each key from the Secret, by its name.

ALTER TABLE nodes
    ADD COLUMN pool_id uuid, -- The pool that the pod had last.
    ADD COLUMN cordoned_before_leaving boolean; -- Null unless the pod is ending, or has ended.
