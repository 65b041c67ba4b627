# The database and the store. With the Secret in release.tf, they are all that outlives a machine.

resource "random_password" "database" {
  length  = 40
  special = false
}

resource "aws_db_subnet_group" "this" {
  name_prefix = "${var.name}-"
  subnet_ids  = local.private_subnets
}

resource "aws_security_group" "database" {
  name_prefix = "${var.name}-database-"
  vpc_id      = aws_vpc.this.id
}

resource "aws_vpc_security_group_ingress_rule" "database" {
  security_group_id            = aws_security_group.database.id
  referenced_security_group_id = local.cluster_group
  ip_protocol                  = "tcp"
  from_port                    = 5432
  to_port                      = 5432
}

resource "aws_db_parameter_group" "this" {
  name_prefix = "${var.name}-"
  family      = "postgres17"

  parameter {
    name         = "rds.force_ssl"
    value        = "1"
    apply_method = "pending-reboot"
  }
}

# It has no db_name, because the pods make their database with the locale that they need.
resource "aws_db_instance" "this" {
  identifier                = var.name
  engine                    = "postgres"
  engine_version            = "17"
  instance_class            = var.database_class
  multi_az                  = true
  storage_type              = "gp3"
  allocated_storage         = 50
  max_allocated_storage     = 1000
  storage_encrypted         = true
  username                  = "postgres"
  password                  = random_password.database.result
  parameter_group_name      = aws_db_parameter_group.this.name
  db_subnet_group_name      = aws_db_subnet_group.this.name
  vpc_security_group_ids    = [aws_security_group.database.id]
  publicly_accessible       = false
  backup_retention_period   = 7
  deletion_protection       = var.protect_data
  skip_final_snapshot       = !var.protect_data
  final_snapshot_identifier = "${var.name}-final"
}

data "http" "database_ca" {
  url = "https://truststore.pki.rds.amazonaws.com/${var.region}/${var.region}-bundle.pem"

  lifecycle {
    postcondition {
      condition     = strcontains(self.response_body, "-----BEGIN CERTIFICATE-----")
      error_message = "AWS has no bundle of RDS's CAs for this region."
    }
  }
}

resource "aws_s3_bucket" "store" {
  bucket_prefix = "${var.name}-"
  force_destroy = !var.protect_data
}

resource "aws_s3_bucket_public_access_block" "store" {
  bucket                  = aws_s3_bucket.store.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_versioning" "store" {
  bucket = aws_s3_bucket.store.id

  versioning_configuration {
    status = "Enabled"
  }
}

# A backup of the database refers to objects that the rack may have deleted since, so they stay for as long as it does.
resource "aws_s3_bucket_lifecycle_configuration" "store" {
  bucket = aws_s3_bucket_versioning.store.bucket

  rule {
    id     = "leftovers"
    status = "Enabled"
    filter {}

    abort_incomplete_multipart_upload {
      days_after_initiation = 1
    }

    noncurrent_version_expiration {
      noncurrent_days = aws_db_instance.this.backup_retention_period + 1
    }

    expiration {
      expired_object_delete_marker = true
    }
  }
}
