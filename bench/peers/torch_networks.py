"""destreak's shipped networks and its papers' losses, as one would write them in PyTorch, on the same weights."""
import re

import torch
import torch.nn.functional as F

# destreak orders folded channels by pixel and then by channel, and PyTorch the other way.
FOLDED_IN = re.compile(r"(\.down|encoder\.input|(remove|add)\.level0\.encode\.first)\.kernel$")
FOLDED_OUT = re.compile(r"((^|\.)output|^(finder\.|refiner\.)?level\d\.up)\.(kernel|bias)$")


def in_torch_order(name, values, memory_format):
    weight = torch.tensor(values)
    if FOLDED_IN.search(name):
        weight = weight.unflatten(1, (4, -1)).transpose(1, 2).flatten(1, 2)
    if FOLDED_OUT.search(name):
        weight = weight.unflatten(0, (4, -1)).transpose(0, 1).flatten(0, 1)
    if re.search(r"generators.*\.up\.kernel$", name):
        weight = weight.flip(2, 3).transpose(0, 1)
    return weight.contiguous(memory_format=memory_format if weight.ndim == 4 else torch.contiguous_format)


class Networks:
    def __init__(self, arrays, memory_format):
        self.weights = {name: in_torch_order(name, values, memory_format) for name, values in arrays.items()}
        self.format = memory_format

    def conv(self, name, x, dilation=1, stride=1):
        kernel = self.weights[f"{name}.kernel"]
        margin = dilation * ((kernel.shape[-1] - 1) // 2)
        return F.conv2d(x, kernel, self.weights.get(f"{name}.bias"), stride, margin, dilation)

    def stack(self, images):
        return torch.cat(images, 1).contiguous(memory_format=self.format)

    def with_detail(self, image, gain):
        return self.stack([image, gain * detail(image)])

    def small_unet(self, prefix, features):
        def block(name, x):
            return x + self.conv(f"{name}.second", F.relu(self.conv(f"{name}.first", x), True))

        def level(depth, finer):
            name = f"{prefix}level{depth}"
            x = block(f"{name}.encode", self.conv(f"{name}.down", F.pixel_unshuffle(finer, 2)))
            if f"{name}.up.kernel" in self.weights:
                x = x + F.pixel_shuffle(self.conv(f"{name}.up", level(depth + 1, x)), 2)
            return block(f"{name}.decode", x)

        return F.pixel_shuffle(self.conv(f"{prefix}output", level(0, self.stack(features))), 2).float().split(1, 1)

    def cascade(self, inputs):
        consistent, estimate, deviation, sparsity, noise = inputs.split(1, 1)
        anatomy, update, fine = (consistent / 1000).clamp(-3, 4), consistent - estimate, detail(consistent)
        relative = [x / ((x.abs() + deviation) * deviation).sqrt() for x in (fine, update)]
        features = [anatomy, (5 * anatomy).tanh(), (fine / 200).clamp(-8, 8), relative[0], 2 * relative[1]]
        residual, updates, details, doubt = self.small_unet("", [*features, deviation.sqrt() / 4 - 1, sparsity, noise])
        return consistent + residual * deviation + updates * update + details * fine, F.softplus(doubt) * deviation + 1

    def finder(self, hu):
        saturated, excess = (hu > 2975).float(), ((hu - 3071).clamp(0, 1e6) / 4000).sqrt()
        (odds,) = self.small_unet("finder.", [hu.clamp(-1024, 2976) / 1000, saturated, excess, 2 * detail(excess)])
        return 4 * odds + 8 * saturated - 7

    def guided(self, guides):
        estimate, original, alternative, nmar, bloom = guides.clamp(-3071, 3071).split(1, 1)
        differences = [image - estimate for image in (original, alternative, nmar)]
        compressed = [0.1 * d / (d.abs() + 30).sqrt() for d in differences]
        features = [estimate / 1000, detail(estimate) * 0.006, *compressed, original / 2000, bloom, (original < -990).float()]
        residual, *shares = self.small_unet("refiner.", features)
        return [estimate + 100 * residual + sum(share * d for share, d in zip(shares, differences))]

    def recurrent_unit(self, name, x, state, dilation):
        update, candidate, reset = self.conv(f"{name}.input", x, dilation).chunk(3, 1)
        if state is None:
            x = update.sigmoid() * candidate.tanh()
        else:
            state_update, state_reset = self.conv(f"{name}.state", state).chunk(2, 1)
            proposal = (candidate + self.conv(f"{name}.memory", (reset + state_reset).sigmoid() * state)).tanh()
            x = torch.lerp(state, proposal, (update + state_update).sigmoid())
        squeezed = F.relu(self.conv(f"{name}.squeeze", F.adaptive_avg_pool2d(x, 1)))
        return F.leaky_relu(x * (self.conv(f"{name}.excite", squeezed) + 2).sigmoid(), 0.2, True)

    def streaks_by_stage(self, hu):
        states, stages = {}, []

        def unit(name, recursion, x, dilation=1):
            states[name, recursion] = self.recurrent_unit(name, x, states.get((name, recursion)), dilation)
            return states[name, recursion]

        for _ in range(3):
            estimate = (hu - (stages[-1] if stages else 0) + 200) / 400
            features = unit("encoder", 0, F.pixel_unshuffle(self.with_detail(estimate, 5), 2))
            predictions = []
            for recursion in range(3):
                layers = [features]
                for dilation in (1, 2, 4, 8):
                    layers.append(unit(f"transformer{dilation}", recursion, layers[-1], dilation))
                features = sum(layers[2:], layers[1])
                share = self.weights[f"share{recursion}"].to(features.dtype)
                predictions.append(unit("reconstructor", recursion, features) * share)
            decoded = F.leaky_relu(self.conv("decoder", sum(predictions[1:], predictions[0])), 0.2, True)
            stages.append(400 * F.pixel_shuffle(self.conv("output", decoded), 2).float())
        return stages

    def r2net(self, hu):
        return [hu - self.streaks_by_stage(hu)[-1]]

    def r2net_losses(self, sparse, dense, errorHu):
        errors = [(streaks - (sparse - dense)).square().mean((2, 3), True) for streaks in self.streaks_by_stage(sparse)]
        return [sum(((error + 0.01).sqrt() / errorHu).mean() for error in errors)]

    def cbam(self, name, x):
        pools = [F.adaptive_avg_pool2d(x, 1), x.amax((2, 3), True)]
        x = x * sum(self.conv(f"{name}.expand", F.relu(self.conv(f"{name}.reduce", pool))) for pool in pools).sigmoid()
        return x * self.conv(f"{name}.spatial", self.stack([x.mean(1, True), x.amax(1, True)])).sigmoid()

    def generator(self, which, image):
        def units(name, x):
            return F.relu(self.conv(f"{name}.second", F.relu(self.conv(f"{name}.first", x), True)), True)

        def level(depth, x):
            name = f"generators.{which}.level{depth}"
            x = units(f"{name}.encode", x)
            if f"{name}.up.kernel" not in self.weights:
                return x
            up = [self.weights[f"{name}.up.{part}"] for part in ("kernel", "bias")]
            below = F.conv_transpose2d(level(depth + 1, F.avg_pool2d(x, 2)), *up, 2)[..., :-1, :-1]
            return units(f"{name}.decode", self.stack([self.cbam(f"{name}.attention", x), below]))

        features = level(0, F.pixel_unshuffle(self.with_detail(image, 3), 2))
        return image + F.pixel_shuffle(self.conv(f"generators.{which}.output", features), 2)

    def beta_cyclegan(self, hu):
        return [250 * self.generator("remove", in_generator_units(hu)) - 300]

    def critic(self, which, image):
        x = F.leaky_relu(self.conv(f"critics.{which}.layer0", self.with_detail(image, 3), stride=2), 0.2, True)
        return self.conv(f"critics.{which}.score", x).float()

    def beta_cyclegan_losses(self, clean, streaked):
        clean, streaked = in_generator_units(clean), in_generator_units(streaked)
        remove, add = [lambda x, which=which: self.generator(which, x) for which in ("remove", "add")]
        cleaned, soiled = remove(streaked), add(clean)
        cycle = F.l1_loss(remove(soiled), clean) + F.l1_loss(add(cleaned), streaked)
        identity = F.l1_loss(remove(clean), clean) + F.l1_loss(add(streaked), streaked)
        domains = [("clean", clean, cleaned), ("streaked", streaked, soiled)]
        judged = [(self.critic(which, real), self.critic(which, fake)) for which, real, fake in domains]
        adversarial = sum((fake - 1).square().mean() for _, fake in judged)
        critics = sum((real - 1).square().mean() + fake.square().mean() for real, fake in judged) / 2
        return [(10 * cycle + 5 * identity) * 250 / 3000 + adversarial, critics]


def in_generator_units(hu):
    return (hu.clamp(-1024, 3072) + 300) / 250


def detail(image):
    return image - F.avg_pool2d(image, 5, 1, 2, count_include_pad=False)
