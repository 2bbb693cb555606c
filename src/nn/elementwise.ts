import { type Operation, scalar, Tensor } from "./tensor.ts";

function unary(
  type: string,
  x: Tensor,
  gradient: (g: Tensor, y: Tensor) => Tensor,
  attributes?: Operation["attributes"],
): Tensor {
  return new Tensor(x.shape, { type, inputs: [x], attributes, backward: (g, y) => [gradient(g, y)] });
}

/** 1 where x > 0, else 0. A steep HardSigmoid is one vectorised pass; Greater and Cast are two scalar ones. */
export function isPositive(x: Tensor): Tensor {
  return new Tensor(x.shape, {
    type: "HardSigmoid",
    inputs: [x],
    attributes: { alpha: { float: 1e30 }, beta: { float: 0 } },
  });
}

/** The same values, through which no gradient flows. */
export function detached(x: Tensor): Tensor {
  return new Tensor(x.shape, { type: "Identity", inputs: [x], backward: () => [] });
}

export function relu(x: Tensor): Tensor {
  return unary("Relu", x, (g, y) => g.times(isPositive(y)));
}

export function leakyRelu(x: Tensor, slope = 0.2): Tensor {
  return unary("LeakyRelu", x, (g, y) => g.times(clip(isPositive(y), slope, 1)), { alpha: { float: slope } });
}

export function sigmoid(x: Tensor): Tensor {
  return unary("Sigmoid", x, (g, y) => g.times(y.minus(square(y))));
}

export function tanh(x: Tensor): Tensor {
  return unary("Tanh", x, (g, y) => g.minus(g.times(square(y))));
}

export function abs(x: Tensor): Tensor {
  return unary("Abs", x, (g) => g.times(new Tensor(x.shape, { type: "Sign", inputs: [x] })));
}

export function sqrt(x: Tensor): Tensor {
  return unary("Sqrt", x, (g, y) => g.over(y.times(2)));
}

export function exp(x: Tensor): Tensor {
  return unary("Exp", x, (g, y) => g.times(y));
}

export function log(x: Tensor): Tensor {
  return unary("Log", x, (g) => g.over(x));
}

export function square(x: Tensor): Tensor {
  return x.times(x);
}

export function clip(x: Tensor, low: number, high: number): Tensor {
  return new Tensor(x.shape, {
    type: "Clip",
    inputs: [x, scalar(low), scalar(high)],
    backward: (g) => [g.times(isPositive(x.minus(low)).minus(isPositive(x.minus(high))))],
  });
}

/** ln(1 + e^x), in a form that takes a quarter of the time of ONNX Runtime's own. */
export function softplus(x: Tensor): Tensor {
  const size = abs(x);
  return x
    .plus(size)
    .times(0.5)
    .minus(log(sigmoid(size)));
}
