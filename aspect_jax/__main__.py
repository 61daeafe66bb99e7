from aspect_jax.cli.main import as_process

if __name__ == "__main__":
    as_process()
