"""`farm node start` makes this machine a node of a Ray cluster."""

import click


@click.group()
def node() -> None:
    """Make this machine a node of a Ray cluster."""


@node.command(short_help="Offer this machine's GPUs to a cluster")
@click.option("--head", is_flag=True, help="Start a new cluster.")
@click.option("--address", metavar="HOST:PORT", help="Join the cluster whose head is there; the port is usually 6379.")
@click.option(
    "--arch", metavar="ARCH", help="Offer only the GPUs of this arch or family, or 'cpu'. [default: every GPU]"
)
@click.argument("ray_options", nargs=-1, metavar="[-- OPTIONS OF RAY START]")
def start(head: bool, address: str | None, arch: str | None, ray_options: tuple[str, ...]) -> None:
    """Find this machine's GPUs and offer them to a cluster, labelled with their arch.

    The command stays in the foreground, and Ctrl-C or SIGTERM takes the node out of the cluster. It uses Ray's own
    token, from RAY_AUTH_TOKEN or the file that RAY_AUTH_TOKEN_PATH names. If a GPU cannot be used, it exits with 3 and
    does not join.
    """
    if head == bool(address):
        raise click.UsageError("give --head or --address, but not both")
    if address and "://" in address:
        raise click.UsageError("a node joins at the head's HOST:PORT, usually port 6379, not at a URL")

    from farm.pool.ray.node_start import become_ray, check_ray_options, check_token, find_offer

    check_ray_options(ray_options)
    offer = find_offer(arch, is_head=head)
    check_token()
    click.echo(f"farm: this node offers {offer.description}", err=True)
    become_ray(offer, address, ray_options)
