-- The patterns of the ARNs in AWS Secrets Manager that the organization's credentials may name.
ALTER TABLE organizations ADD COLUMN secret_arns jsonb NOT NULL DEFAULT '[]';

-- What has been fetched for those credentials: see src/schema/aws-secrets.sql. The values are kept apart from
-- credentials.sealed_secret, since an earlier release would go on using that without refreshing it.
CREATE TABLE aws_secrets (
    organization_id uuid NOT NULL REFERENCES organizations ON DELETE CASCADE,
    arn text NOT NULL,
    sealed_value text,
    fetched_at timestamptz, -- The last success.
    problem text,           -- Of the last try.
    due_at timestamptz NOT NULL DEFAULT now(),
    claim uuid,             -- Of the last fetch that was begun.
    PRIMARY KEY (organization_id, arn)
);
CREATE INDEX ON aws_secrets (due_at);

-- Earlier releases took any text as an ARN, and a B-tree cannot hold a long one.
CREATE INDEX ON credentials USING hash ((request->>'secret_arn'));
