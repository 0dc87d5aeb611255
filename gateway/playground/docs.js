// Starts Swagger UI, with a player for audio. Its own player asks for the address again with GET, which fails.

const SUFFIXES = { "audio/mpeg": "mp3" }; // where it is not the subtype

function withAudio(Original, { React }) {
  const element = React.createElement;

  function Audio({ blob, type }) {
    const [url, setUrl] = React.useState();
    React.useEffect(() => {
      const made = URL.createObjectURL(blob);
      setUrl(made);
      return () => URL.revokeObjectURL(made);
    }, [blob]);
    const name = `speech.${SUFFIXES[type] ?? type.split("/")[1]}`;
    const player =
      type === "audio/pcm"
        ? element("p", null, "These are bare samples, which a browser cannot play. Ask for WAV or MP3 to listen here.")
        : element("audio", { controls: true, src: url, style: { maxWidth: "100%" } });
    return element("div", null, player, element("p", null, element("a", { href: url, download: name }, `Save ${name}`)));
  }

  return (props) => {
    const type = String(props.contentType).split(";")[0];
    const isAudio = type.startsWith("audio/") && props.content instanceof Blob;
    return isAudio ? element(Audio, { blob: props.content, type }) : element(Original, props);
  };
}

SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#docs",
  deepLinking: true,
  validatorUrl: null,
  plugins: [() => ({ wrapComponents: { responseBody: withAudio } })],
});
