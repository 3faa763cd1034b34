# PostgreSQL under clogfs, with the least privileges that it needs. Put the Dockerfile and the
# clogfs .deb beside this file. See clogfs-containers(7).
services:
  postgres:
    build:
      context: .
      args:
        POSTGRES_IMAGE: postgres:18
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in the environment or in .env}
    volumes:
      - data:/var/lib/postgresql  # Up to 17, the image wants /var/lib/postgresql/data.
    devices:
      - /dev/fuse
    cap_drop: [ALL]
    # The official image needs the first five. clogfs adds the rest.
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, SETGID, SETUID, KILL, SYS_ADMIN, SYS_CHROOT]
    security_opt:
      - apparmor=unconfined  # Docker's own profile forbids every mount.
      - no-new-privileges=true
    restart: unless-stopped
    stop_grace_period: 5m

volumes:
  data:
