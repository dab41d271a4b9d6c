# Edit this file and site.yaml, then: k8s/apply k8s/overlays/amd
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: farm

images:
  - name: farm  # built from deploy/Dockerfile
    newName: registry.example.com/farm
    newTag: 0.3.0

# Suites, kernels and known bugs of your own, from this folder. The CronJobs find them in /files.
# configMapGenerator:
#   - {name: farm-files, files: [nightly.yaml]}

resources:
  - ../../base
  - site.yaml
components:
  - ../../components/site
  - ../../components/amd
  - ../../components/monitoring  # remove this line if you have no Prometheus Operator
  # - ../../components/alert-routing    # sends the alerts to the web hook in the Secret farm-alerts
  # - ../../components/reports-ingress  # opens the reports to whoever can reach your ingress controller
