{{- $image := .Values.image -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "poolctl.metadata" . | nindent 2 }}
spec:
  {{- /* A shadow takes no Lease, so a second one would only double the reads and the metrics. */}}
  replicas: {{ if .Values.dryRun }}{{ min 1 .Values.replicas }}{{ else }}{{ .Values.replicas }}{{ end }}
  selector:
    matchLabels:
      {{- include "poolctl.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "poolctl.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict) (.Values.podAnnotations | default dict) (dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "tmp") | toYaml | nindent 8 }}
    spec:
      serviceAccountName: poolctl
      priorityClassName: {{ .Values.priorityClassName | default (include "poolctl.clusterName" .) | quote }}
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      dnsPolicy: {{ .Values.dnsPolicy }}
      securityContext:
        {{- merge (dict "runAsNonRoot" true) (.Values.podSecurityContext | default dict) (dict "seccompProfile" (dict "type" "RuntimeDefault")) | toYaml | nindent 8 }}
      {{- range $key, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" }}
      {{- with $value }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      tolerations:
        # Only poolctl lifts the hold, so it must be able to start where every node is held.
        - key: poolctl.io/hold
          operator: Exists
          effect: NoSchedule
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "poolctl.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: poolctl
          {{- if $image.digest }}
          image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
          {{- else }}
          {{- /* Helm reads a tag of digits as a float, which would print as 2.0260102e+07. */}}
          {{- $tag := ternary (int64 $image.tag) $image.tag (kindIs "float64" $image.tag) }}
          image: {{ printf "%s:%v" $image.repository ($tag | default .Chart.AppVersion) | quote }}
          {{- end }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            - run
            - --config=/etc/poolctl/config.yaml
            - --namespace=$(POD_NAMESPACE)
            - --listen={{ if eq .Values.listen "::" }}[::]{{ else }}{{ .Values.listen }}{{ end }}:8080
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if .Values.allowSimulated }}
            - --allow-simulated
            {{- end }}
            {{- if .Values.verbose }}
            - --verbose
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: http
              containerPort: 8080
          # Planning for a large cluster can keep the process busy for seconds, hence the patience.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # The whole folder: a file mounted with subPath would never change.
            - name: config
              mountPath: /etc/poolctl
              readOnly: true
            # The Kubernetes client unpacks a kubeconfig's certificates here.
            - name: tmp
              mountPath: /tmp
            {{- range $index, $name := .Values.secretMounts }}
            - name: secret-{{ $index }}
              mountPath: /etc/poolctl-secrets/{{ $name }}
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ .Values.existingConfigMap | default "poolctl" | quote }}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- range $index, $name := .Values.secretMounts }}
        - name: secret-{{ $index }}
          secret:
            secretName: {{ quote $name }}
            defaultMode: 288  # 0440
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
