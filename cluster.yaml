# A Ray cluster on AWS for ttsray: `ray up cluster.yaml`, from the checkout. docs/clusters.md has the whole path.
# Set the region, and make the nodes' roles from jobs/aws-roles.yaml first.
cluster_name: ttsray
max_workers: 24
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-cu130
  container_name: ttsray
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it plans and commits, and takes no other work
    node_config:
      InstanceType: r6i.2xlarge
      # CUDA 13 needs NVIDIA's driver 580 or later, with Docker and NVIDIA's runtime. Ray's default image is far older.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: ttsray-head}  # Ray's default role may not launch a worker that has a role
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200}
  cpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 32}
    node_config:
      InstanceType: c6i.8xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      IamInstanceProfile: &role {Name: ttsray-worker}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16, GPU: 1}
    node_config:
      InstanceType: g6.4xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk
      IamInstanceProfile: *role

file_mounts:
  /home/ray/ttsray/ttsray: ./ttsray
  /home/ray/ttsray/pyproject.toml: ./pyproject.toml
  /home/ray/ttsray/README.md: ./README.md
  /home/ray/ttsray/constraints.txt: ./constraints.txt

# Given in full, since Ray's own default installs a nightly build.
setup_commands:
  - sudo apt-get update -q && sudo apt-get install -y -q ffmpeg espeak-ng
  - rm -rf /tmp/ttsray && cp -r /home/ray/ttsray /tmp/ttsray
  - pip install -c /tmp/ttsray/constraints.txt '/tmp/ttsray[orpheus,rvc,transcribe]'
  - pip install -c /tmp/ttsray/constraints.txt --no-deps resemblyzer  # for its weights
head_setup_commands:
  - pip install boto3
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
