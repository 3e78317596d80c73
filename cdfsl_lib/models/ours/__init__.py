"""Our own recipe: frozen public backbones, adapted to the unlabelled images in closed form."""
