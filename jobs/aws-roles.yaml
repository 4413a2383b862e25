# The roles that cluster.yaml names, as a CloudFormation template. docs/clusters.md has the command.
AWSTemplateFormatVersion: "2010-09-09"
Parameters:
  CorpusBucket: {Type: String, Description: The nodes may read it.}
  DatasetBucket: {Type: String, Description: The nodes may read and write it. It may be the same bucket.}

Resources:
  Buckets:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:ListBucket", "s3:GetObject"]
            Resource:
              - Fn::Sub: arn:aws:s3:::${CorpusBucket}
              - Fn::Sub: arn:aws:s3:::${CorpusBucket}/*
              - Fn::Sub: arn:aws:s3:::${DatasetBucket}
              - Fn::Sub: arn:aws:s3:::${DatasetBucket}/*
          - Effect: Allow
            Action: ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
            Resource:
              Fn::Sub: arn:aws:s3:::${DatasetBucket}/*

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [{Ref: Buckets}]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - Ref: Buckets
        - arn:aws:iam::aws:policy/AmazonEC2FullAccess  # as in Ray's default role
      Policies:
        - PolicyName: launch-workers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: iam:PassRole
                Resource:
                  Fn::GetAtt: [WorkerRole, Arn]
              - Effect: Allow
                Action: ssm:GetParameters  # to look up the workers' ImageId
                Resource: arn:aws:ssm:*::parameter/aws/service/deeplearning/*

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: ttsray-worker, Roles: [{Ref: WorkerRole}]}

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: ttsray-head, Roles: [{Ref: HeadRole}]}
