# Put your image below and your pools in config.yaml, then: kubectl apply -k deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: poolctl
resources:
  - namespace.yaml
  - poolctl.yaml
images:
  - name: poolctl
    newName: poolctl
    newTag: 0.2.0
configMapGenerator:
  - name: poolctl
    files: [config.yaml]
    options:
      # poolctl reloads its config, and keeps the last good one if the new one is bad. A restart could not.
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: poolctl
