terraform {
  required_version = ">= 1.8"

  required_providers {
    aws        = { source = "hashicorp/aws", version = "~> 6.33" }
    helm       = { source = "hashicorp/helm", version = "~> 3.1" }
    http       = { source = "hashicorp/http", version = "~> 3.5" }
    kubernetes = { source = "hashicorp/kubernetes", version = "~> 3.0" }
    random     = { source = "hashicorp/random", version = "~> 3.7" }
  }
}

provider "aws" {
  region = var.region

  default_tags {
    tags = { space = var.name }
  }
}

# A token lasts 15 minutes, which is less than the machines take to start. So each call gets its own.
locals {
  cluster_ca = base64decode(aws_eks_cluster.this.certificate_authority[0].data)
  get_token = {
    api_version = "client.authentication.k8s.io/v1beta1"
    command     = "aws"
    args        = ["eks", "get-token", "--region", var.region, "--cluster-name", var.name, "--output", "json"]
  }
}

provider "kubernetes" {
  host                   = aws_eks_cluster.this.endpoint
  cluster_ca_certificate = local.cluster_ca

  exec {
    api_version = local.get_token.api_version
    command     = local.get_token.command
    args        = local.get_token.args
  }
}

provider "helm" {
  kubernetes = {
    host                   = aws_eks_cluster.this.endpoint
    cluster_ca_certificate = local.cluster_ca
    exec                   = local.get_token
  }
}
