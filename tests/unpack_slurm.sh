#!/usr/bin/env bash
# Unpacks the Slurm of a newer Debian, with all its libraries, and prints the folder that holds it.
#
#   TESTCLUSTER_SLURM=$(unpack_slurm.sh trixie) testcluster.sh up
#
# Needs Debian, patchelf, and apt's lists (`apt-get update`), which say where the mirror is.
# Nothing is installed: apt works in a folder of its own, and no package's scripts are run.
# The folder is kept in $TESTCLUSTER_CACHE, or else in nmtflow/ in the user's cache. Delete it to
# fetch again. TESTCLUSTER_KEYRING names other keys than this machine's debian-archive-keyring.
set -euo pipefail

die() { echo "unpack_slurm: $*" >&2; exit 1; }

[[ $# == 1 && $1 =~ ^[a-z]+$ ]] || die "usage: $0 SUITE, such as trixie, forky or sid"
SUITE=$1
CACHE=$(realpath -m "${TESTCLUSTER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/nmtflow}")
PREFIX=$CACHE/slurm-$SUITE
KEYRING=${TESTCLUSTER_KEYRING:-/usr/share/keyrings/debian-archive-keyring.gpg}
PACKAGES=(slurmctld slurmd slurmdbd slurm-client slurm-wlm-mysql-plugin)

fetch() {
    local mirror
    # shellcheck disable=SC2016  # the field is apt's
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    [[ -n $mirror ]] || die "apt knows no Debian mirror; run apt-get update"
    [[ -r $KEYRING ]] || die "cannot read $KEYRING; install debian-archive-keyring"
    mkdir -p "$WORK"/{lists,archives}/partial "$WORK/empty"
    touch "$WORK/status"  # nothing counts as installed, so every library comes along
    echo "deb [signed-by=$KEYRING] $mirror $SUITE main" >"$WORK/sources.list"
    # The machine's settings, such as its proxy, still hold. Its hooks do not.
    cat >"$WORK/apt.conf" <<CONF
#clear APT::Update;
#clear APT::Default-Release;
Dir::State "$WORK";
Dir::State::status "$WORK/status";
Dir::Cache "$WORK";
Dir::Etc::SourceList "$WORK/sources.list";
Dir::Etc::SourceParts "$WORK/empty";
Dir::Etc::Preferences "$WORK/empty/preferences";
Dir::Etc::PreferencesParts "$WORK/empty";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
Debug::NoLocking "true";
CONF
    apt-get -c "$WORK/apt.conf" -qq update --error-on=any ||
        die "cannot read $SUITE from the mirror. If a key is missing, upgrade debian-archive-keyring."
    apt-get -c "$WORK/apt.conf" -qq install --download-only --no-install-recommends "${PACKAGES[@]}"
}

# Makes bin, sbin, lib and lib/slurm. The newer C library works only with its own loader, lib/ld.so,
# and the programs find their libraries by an RPATH, since LD_LIBRARY_PATH would reach the jobs too.
unpack() {
    local root=$WORK/root new=$WORK/new file plugins
    for file in "$WORK"/archives/*.deb; do dpkg-deb --extract "$file" "$root"; done
    plugins=$(echo "$root"/usr/lib/*/slurm-wlm)
    mkdir -p "$new"/{bin,sbin,lib}
    cp -a "${plugins%/*}"/*.so* "$new/lib"
    cp -a "$plugins" "$new/lib/slurm"
    cp "$root"/usr/bin/{sbatch,srun,salloc,squeue,sinfo,scancel,scontrol,sacct,sacctmgr,sshare,sstat} "$new/bin"
    for file in "$root"/usr/sbin/slurm*; do cp "$file" "$new/sbin/$(basename "$file" -wlm)"; done
    ln -s "$(basename "$(patchelf --print-interpreter "$new/bin/sbatch")")" "$new/lib/ld.so"
    [[ -x $new/lib/ld.so ]] || die "$SUITE is older than trixie"
    # An RPATH also holds for what the program loads, but not for a plugin that has a RUNPATH.
    for file in "$new"/lib/slurm/*.so; do patchelf --remove-rpath "$file"; done
    for file in "$new"/{bin,sbin}/*; do
        patchelf --force-rpath --set-rpath "\$ORIGIN/../lib/slurm:\$ORIGIN/../lib" "$file"
        patchelf --set-interpreter "$PREFIX/lib/ld.so" "$file"
    done
    chmod -R a+rX "$new"
    mv -T "$new" "$PREFIX" || [[ -d $PREFIX ]]  # another run may have been quicker
}

if [[ ! -d $PREFIX ]]; then
    for tool in apt-get dpkg-deb patchelf; do command -v $tool >/dev/null || die "needs $tool"; done
    mkdir -p "$CACHE"
    WORK=$(mktemp -d "$PREFIX.XXXXXX")
    trap 'rm -rf "$WORK"' EXIT
    { fetch; unpack; } >&2
fi
echo "$PREFIX"
