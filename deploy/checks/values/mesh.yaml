# Callers inside the mesh, known by their workload identity, and Amazon S3 through the service account's role.
image:
  repository: registry.example.com/veil
keyStore:
  url: s3://veil/keys
auth:
  meshIdentity: true
modelAccess:
  mesh:spiffe://cluster.local/ns/lending/sa/scoring: [loans, fraud]
  "*": [mnist-phoenix]
serviceAccountAnnotations:
  eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/veil
