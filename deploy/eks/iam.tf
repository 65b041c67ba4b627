data "aws_partition" "this" {}

locals {
  managed_policy = "arn:${data.aws_partition.this.partition}:iam::aws:policy"
}

resource "aws_iam_role" "cluster" {
  name_prefix = "${var.name}-cluster-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "eks.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "cluster" {
  role       = aws_iam_role.cluster.name
  policy_arn = "${local.managed_policy}/AmazonEKSClusterPolicy"
}

# A machine's role reaches neither the bucket nor any secret.
resource "aws_iam_role" "machine" {
  name_prefix = "${var.name}-machine-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "machine" {
  for_each   = toset(["AmazonEC2ContainerRegistryPullOnly", "AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy"])
  role       = aws_iam_role.machine.name
  policy_arn = "${local.managed_policy}/${each.key}"
}

resource "aws_iam_role" "pod" {
  name_prefix = "${var.name}-pod-"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = ["sts:AssumeRole", "sts:TagSession"]
      Principal = { Service = "pods.eks.amazonaws.com" }
      Condition = {
        StringEquals = {
          "aws:RequestTag/eks-cluster-arn"            = aws_eks_cluster.this.arn
          "aws:RequestTag/kubernetes-namespace"       = local.release
          "aws:RequestTag/kubernetes-service-account" = local.release
        }
      }
    }]
  })
}

resource "aws_iam_role_policy" "pod" {
  role = aws_iam_role.pod.name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [
        {
          Effect   = "Allow"
          Action   = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
          Resource = ["${aws_s3_bucket.store.arn}/*"]
        },
        # Without this right, S3 does not say that an object is missing.
        { Effect = "Allow", Action = ["s3:ListBucket"], Resource = [aws_s3_bucket.store.arn] },
      ],
      length(var.secret_arns) == 0 ? [] : [
        { Effect = "Allow", Action = ["secretsmanager:GetSecretValue"], Resource = var.secret_arns },
      ],
    )
  })
}

resource "aws_eks_pod_identity_association" "this" {
  cluster_name    = aws_eks_cluster.this.name
  namespace       = local.release
  service_account = local.release
  role_arn        = aws_iam_role.pod.arn
}
