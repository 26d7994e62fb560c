# `make image` puts the programs in dist/image first.
FROM scratch
COPY miniplane minictl /bin/
# A new volume takes its owner from this folder.
COPY --chown=65532:65532 data /data
USER 65532:65532
ENV PATH=/bin MINIPLANE_DIR=/data
ENTRYPOINT ["miniplane"]
CMD ["up", "--listen=0.0.0.0:6443"]
